import { createInterface, type Interface } from "node:readline";
import { abortable } from "../core/abort.js";
import { pastTypedAhead, type ReadLine } from "./approvals.js";

const PROMPT = "you> ";

/** The lines that a chat reads, from a terminal or a pipe. */
export class ChatInput {
  readonly interactive = Boolean(process.stdin.isTTY);
  /** Ctrl-C at the prompt, or a signal, has ended the chat. */
  leaving = false;
  readonly #lines: Interface;
  readonly #input: AsyncIterator<string>;
  /** From a pipe, an answer to an approval is a line too. One that was asked for but not used is kept for the next to ask. */
  #coming: Promise<IteratorResult<string>> | undefined;
  #open = true;
  #onCtrlC = (): void => this.#leave();

  constructor() {
    const { interactive } = this;
    this.#lines = createInterface({
      input: process.stdin,
      output: process.stderr,
      terminal: interactive,
      prompt: PROMPT,
    });
    this.#input = this.#lines[Symbol.asyncIterator]();
    // In raw mode Ctrl-C is a key, not a signal.
    this.#lines.on("SIGINT", () => this.#onCtrlC());
    this.#lines.once("close", () => (this.#open = false));
    for (const name of ["SIGTERM", "SIGHUP", ...(interactive ? [] : ["SIGINT"])])
      process.once(name, () => this.#leave());
  }

  /** Resolves with the next message, or with nothing once the chat is over. */
  async message(signal?: AbortSignal): Promise<string | undefined> {
    if (this.interactive && this.#open) this.#lines.prompt();
    const line = await this.#next(signal);
    return this.leaving ? undefined : line;
  }

  readonly ask: ReadLine = async (question, signal) => {
    if (!this.interactive) return this.#next(signal);
    await pastTypedAhead();
    if (!this.#open) return undefined;
    const lines = this.#lines;
    // Whole lines that were typed during the turn stay messages. Half a line would begin the answer.
    lines.write("", { ctrl: true, name: "e" });
    lines.write("", { ctrl: true, name: "u" });
    return new Promise((resolve) => {
      const end = (line?: string): void => {
        lines.off("close", end);
        signal.removeEventListener("abort", stop);
        resolve(line);
      };
      const stop = (): void => end();
      if (signal.aborted) return stop();
      signal.addEventListener("abort", stop);
      lines.once("close", end).question(question, { signal }, end);
    });
  };

  /** Runs `work`, during which Ctrl-C is the signal that it would be outside a chat. */
  busy<Result>(work: () => Promise<Result>): Promise<Result> {
    return this.#withCtrlC(() => process.emit("SIGINT", "SIGINT"), work);
  }

  /** Runs `work` with a signal that Ctrl-C aborts. */
  untilCtrlC<Result>(work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
    const pressed = new AbortController();
    return this.#withCtrlC(
      () => pressed.abort(),
      () => work(pressed.signal),
    );
  }

  async #withCtrlC<Result>(act: () => void, work: () => Promise<Result>): Promise<Result> {
    const before = this.#onCtrlC;
    this.#onCtrlC = act;
    try {
      return await work();
    } finally {
      this.#onCtrlC = before;
    }
  }

  async #next(signal?: AbortSignal): Promise<string | undefined> {
    this.#coming ??= this.#input.next();
    const { value } = await (signal ? abortable(this.#coming, signal) : this.#coming);
    this.#coming = undefined;
    return value;
  }

  #leave(): void {
    this.leaving = true;
    this.#lines.close();
  }
}
