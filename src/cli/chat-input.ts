import { createInterface, type Interface } from "node:readline";
import { abortable } from "../core/abort.js";
import { type AnswerSource, pastTypedAhead, type ReadLine } from "./keyboard.js";
import { PromptLine } from "./prompt-line.js";
import { note } from "./terminal.js";

export const MESSAGE_PROMPT = "you> ";
const STEER_PROMPT = "steer> ";

/** The lines that a chat reads, from a terminal or a pipe. */
export class ChatInput implements AnswerSource {
  readonly interactive = Boolean(process.stdin.isTTY);
  /** Ctrl-C at the prompt, or a signal, has ended the chat. */
  leaving = false;
  readonly #lines: Interface;
  readonly #input: AsyncIterator<string>;
  /** From a pipe, an answer to an approval is a line too. One that was asked for but not used is kept for the next to ask. */
  #coming: Promise<IteratorResult<string>> | undefined;
  readonly #prompt: PromptLine | undefined;
  #open = true;
  #isTurn = false;
  #isAsking = false;
  #onCtrlC = (): void => this.#leave();

  constructor() {
    const { interactive } = this;
    this.#lines = createInterface({
      input: process.stdin,
      output: process.stderr,
      terminal: interactive,
    });
    this.#input = this.#lines[Symbol.asyncIterator]();
    this.#prompt = interactive ? new PromptLine(this.#lines, MESSAGE_PROMPT) : undefined;
    // In raw mode Ctrl-C is a key, not a signal.
    this.#lines.on("SIGINT", () => this.#onCtrlC());
    this.#lines.once("close", () => (this.#open = false));
    for (const name of ["SIGTERM", "SIGHUP", ...(interactive ? [] : ["SIGINT"])])
      process.once(name, () => this.#leave());
  }

  /** Resolves with the next message, or with nothing once the chat is over. */
  async message(prompt: string, signal?: AbortSignal): Promise<string | undefined> {
    this.#show(prompt);
    const line = await this.#next(signal).finally(() => this.#prompt?.remove());
    return this.leaving ? undefined : line;
  }

  /** Runs `work`, and meanwhile passes on each line that is typed. A pipe's lines wait. */
  async whileTyping<Result>(hear: (line: string) => void, work: () => Promise<Result>): Promise<Result> {
    if (!this.interactive) return work();
    const done = new AbortController();
    const listen = async (): Promise<void> => {
      for (;;) {
        const line = await this.#next(done.signal).catch(() => undefined);
        if (line === undefined) return;
        hear(line);
        if (!this.#isAsking) this.#show(STEER_PROMPT);
      }
    };
    this.#isTurn = true;
    this.#show(STEER_PROMPT);
    const listening = listen();
    try {
      return await work();
    } finally {
      this.#isTurn = false;
      done.abort();
      await listening;
      this.#prompt?.remove();
    }
  }

  readonly ask: ReadLine = async (question, signal) => {
    if (!this.interactive) return this.#next(signal);
    await pastTypedAhead();
    await this.#pastHalfLine(signal);
    if (!this.#open || signal.aborted) return undefined;
    this.#isAsking = true;
    const answer = await this.#prompt?.ask(question, signal);
    this.#isAsking = false;
    if (this.#isTurn) this.#show(STEER_PROMPT);
    else this.#prompt?.remove();
    return answer;
  };

  /** A line that was begun before a question is a message, to its end. Its second half must not become the answer. */
  async #pastHalfLine(signal: AbortSignal): Promise<void> {
    const isTyping = (): boolean => this.#open && !signal.aborted && this.#lines.line !== "";
    if (!isTyping()) return;
    note("First finish or clear the line that you are typing. It is a message, and no answer.");
    if (!this.#isTurn) this.#show(MESSAGE_PROMPT);
    while (isTyping()) await pastTypedAhead();
  }

  #show(prompt: string): void {
    if (this.#open) this.#prompt?.show(prompt);
  }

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
