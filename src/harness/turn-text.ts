import { isObject } from "../core/json.js";
import type { TurnEvent } from "../core/turn.js";

const GAP = "\n\n";

/** A part of one message to the user. The parts of a message are joined as they are, and messages by a blank line. */
export interface TextPart {
  id: string;
  message: string;
}

interface Written extends TextPart {
  text: string;
}

/** What an agent has said in one turn. Its methods return the events that keep a reader's copy the same. */
export class TurnText {
  #parts: Written[] = [];
  readonly #narration = new Set<string>();
  readonly #followsText: boolean;

  readonly #earlierAnswer: string;

  constructor(followsText: boolean, earlierAnswer = "") {
    this.#earlierAnswer = earlierAnswer;
    this.#followsText = followsText;
  }

  append(part: TextPart, text: string): TurnEvent[] {
    if (!text) return [];
    const last = this.#parts.at(-1);
    if (last?.id === part.id) last.text += text;
    else this.#parts.push({ ...part, text });
    return [{ type: "text", text: this.#gap(last, part) + text }];
  }

  /** Only the end of a stream can be taken back, so what came after the first of these parts is sent again. */
  retract(ids: readonly string[]): TurnEvent[] {
    const first = this.#parts.findIndex(({ id }) => ids.includes(id));
    if (first < 0) return [];
    const tail = this.#parts.splice(first);
    const before = (index: number): TextPart | undefined => tail[index - 1] ?? this.#parts.at(-1);
    const length = tail.reduce((sum, part, index) => sum + this.#gap(before(index), part).length + part.text.length, 0);
    const kept = tail.filter(({ id }) => !ids.includes(id));
    return [{ type: "textRetracted", length }, ...kept.flatMap((part) => this.append(part, part.text))];
  }

  /** The message only tells of work in progress, and is no part of the answer. */
  markNarration(message: string): void {
    this.#narration.add(message);
  }

  /**
   * Every message that was meant as an answer, each once. An agent that is called again, by a hook or by news of a
   * background command, adds to what it has said and does not repeat it.
   */
  get answer(): string {
    const answers = [...this.#messages()].filter(([message]) => !this.#narration.has(message));
    return [...new Set([this.#earlierAnswer, ...answers.map(([, text]) => text)])].filter(Boolean).join(GAP);
  }

  get lastMessage(): string {
    return [...this.#messages().values()].at(-1) ?? "";
  }

  #messages(): Map<string, string> {
    const messages = new Map<string, string>();
    for (const { message, text } of this.#parts) messages.set(message, (messages.get(message) ?? "") + text);
    return messages;
  }

  #gap(before: TextPart | undefined, part: TextPart): string {
    return (before ? before.message !== part.message : this.#followsText) ? GAP : "";
  }
}

/** A tool's output, which is a string or a list of parts, as text. A part such as an image is only named. */
export function textOf(content: unknown): string {
  if (!Array.isArray(content)) return typeof content === "string" ? content : "";
  return content
    .filter(isObject)
    .map((part) => (typeof part.text === "string" ? part.text : `[${part.tool_name ?? part.type}]`))
    .join("\n");
}
