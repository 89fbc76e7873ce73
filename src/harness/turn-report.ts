import { setImmediate } from "node:timers/promises";
import type { EmitTurnEvent, Todo, TurnEvent, Usage } from "../core/turn.js";
import { addUsage, NO_USAGE } from "../core/usage.js";
import { type TextPart, TurnText } from "./turn-text.js";

/** The events of one turn. Whatever the harness does, each tool call starts once and completes once. */
export class TurnReport {
  /** The sum of the usage events so far. */
  spent: Usage = NO_USAGE;
  readonly startedAt = performance.now();
  readonly said: TurnText;
  readonly #emit: EmitTurnEvent;
  readonly #running = new Set<string>();
  readonly #started = new Set<string>();
  readonly #blocks = new Map<string, string>();
  #last: Promise<void> = Promise.resolve();
  #patient = true;
  #release: (() => void) | undefined;

  constructor(emit: EmitTurnEvent, followsText = false, earlierAnswer = "") {
    this.#emit = emit;
    this.said = new TurnText(followsText, earlierAnswer);
  }

  get madeCalls(): boolean {
    return this.#started.size > 0;
  }

  get hasOpenCalls(): boolean {
    return this.#running.size > 0;
  }

  async text(part: TextPart, text: string): Promise<void> {
    for (const event of this.said.append(part, text)) await this.#send(event);
  }

  /** Takes back these parts of the text, which the harness has dropped from the conversation. */
  async retract(ids: readonly string[]): Promise<void> {
    for (const event of this.said.retract(ids)) await this.#send(event);
  }

  warn(message: string): Promise<void> {
    return this.#send({ type: "warning", message: message.slice(0, 1000).toWellFormed() });
  }

  /** A new `block` of reasoning, or of a subagent's text, begins a paragraph. */
  async aside(type: "reasoning" | "subagentText", block: string, text: string, parentCallId?: string): Promise<void> {
    if (!text) return;
    const key = `${type} ${parentCallId}`;
    const gap = (this.#blocks.get(key) ?? block) === block ? "" : "\n\n";
    this.#blocks.set(key, block);
    if (type === "reasoning") await this.#send({ type, text: gap + text, parentCallId });
    else if (parentCallId) await this.#send({ type, text: gap + text, parentCallId });
  }

  todos(todos: readonly Todo[], parentCallId?: string): Promise<void> {
    // As in core/turn.ts, which the guest cannot load.
    const bounded = todos.slice(0, 200).map(({ text, status }) => ({ text: text.slice(0, 2000), status }));
    return this.#send({ type: "todos", todos: bounded, parentCallId });
  }

  compaction(stage: "started" | "completed", parentCallId?: string): Promise<void> {
    return this.#send({ type: "compaction", stage, parentCallId });
  }

  steerRead(steerId: string): Promise<void> {
    return this.#send({ type: "steerRead", steerId });
  }

  async toolOutput(id: string, output: string): Promise<void> {
    if (output && this.#running.has(id)) await this.#send({ type: "toolOutput", id, output });
  }

  async toolStarted(id: string, name: string, args: Record<string, unknown>, parentCallId?: string): Promise<void> {
    if (this.#started.has(id)) return this.#last;
    this.takeUp(id);
    await this.#send({
      type: "toolStarted",
      id,
      name: name.slice(0, 256),
      args,
      ...(parentCallId && { parentCallId }),
    });
  }

  async toolCompleted(id: string, result: string, isError: boolean): Promise<void> {
    if (this.#running.delete(id)) await this.#send({ type: "toolCompleted", id, result, isError });
  }

  async usage(usage: Usage): Promise<void> {
    if (Object.values(usage).every((count) => count === 0)) return;
    this.spent = addUsage(this.spent, usage);
    await this.#send({ type: "usage", usage });
  }

  async completeRunningTools(result: string, isError: boolean): Promise<void> {
    for (const id of [...this.#running]) await this.toolCompleted(id, result, isError);
  }

  /** The call was started by an earlier part of the turn, and completes in this one. */
  takeUp(id: string): void {
    this.#started.add(id);
    this.#running.add(id);
  }

  /** The call completes in a later part of the turn. */
  handOver(id: string): void {
    this.#running.delete(id);
  }

  /** Resolves when all that the harness has said so far is reported. Its questions can overtake its messages. */
  async caughtUp(): Promise<void> {
    for (let last: Promise<void> | undefined; last !== this.#last; ) {
      last = this.#last;
      await last;
      await setImmediate();
    }
  }

  /** From now on events go out without waiting for the receiver, which must not hold up a turn that is over. */
  stopWaiting(): void {
    this.#patient = false;
    this.#release?.();
  }

  /** One event at a time, though the reader of messages and the questions to the host all send. */
  #send(event: TurnEvent): Promise<void> {
    const sent = this.#last.then(
      () =>
        new Promise<void>((resolve, reject) => {
          this.#release = resolve;
          this.#emit(event).then(resolve, reject);
          if (!this.#patient) resolve();
        }),
    );
    this.#last = sent.catch(() => {});
    return sent;
  }
}
