import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";

export type Block =
  | { type: "text"; text: string }
  | { type: "tool_use"; id: string; name: string; input: { command: string } }
  | { type: "tool_result"; tool_use_id: string; content: string };

export interface Message {
  role: "user" | "assistant";
  content: string | Block[];
}

interface Line {
  type?: string;
  message?: Message;
  isPrompt?: boolean;
  messages?: number;
  parentUuid?: null;
}

/** The light harness's conversation, with just those marks of Claude Code's transcript that the guest looks for. */
export class LightTranscript {
  readonly #path: string;
  /** The earlier turns' prompts, and all of the latest turn. */
  #lines: Line[] = [];

  constructor(path: string) {
    this.#path = path;
    mkdirSync(dirname(path), { recursive: true });
    if (!existsSync(path)) this.#append({ parentUuid: null });
    for (const line of readFileSync(path, "utf8").trimEnd().split("\n")) this.#keep(JSON.parse(line));
  }

  addPrompt(content: string): void {
    this.#append({ type: "user", message: { role: "user", content }, isPrompt: true });
  }

  add(message: Message): void {
    this.#append({ type: message.role, message });
  }

  addResult(callId: string, content: string): void {
    this.add({ role: "user", content: [{ type: "tool_result", tool_use_id: callId, content }] });
  }

  /** The API refuses a call with no result. */
  endOpenCall(): void {
    const last = this.#lines.at(-1)?.message?.content.at(-1);
    if (typeof last === "object" && last.type === "tool_use") this.addResult(last.id, "The call was cut off.");
  }

  /** Notes that a request is being sent, and gives its messages. */
  forRequest(): Message[] {
    this.#append({ type: "api-request", messages: this.#lines.length });
    return this.#lines.flatMap(({ message }) => message ?? []);
  }

  #append(line: Line): void {
    appendFileSync(this.#path, `${JSON.stringify(line)}\n`);
    this.#keep(line);
  }

  #keep(line: Line): void {
    if (line.isPrompt) this.#lines = this.#lines.filter(({ isPrompt }) => isPrompt);
    if (line.message) this.#lines.push(line);
  }
}
