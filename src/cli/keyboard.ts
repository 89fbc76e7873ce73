import { createInterface } from "node:readline/promises";
import { setImmediate, setTimeout as sleep } from "node:timers/promises";
import { note } from "./terminal.js";

/** Resolves with a line, or with nothing at the end of the input. */
export type ReadLine = (question: string, signal: AbortSignal) => Promise<string | undefined>;

/** Where a command gets its answers. */
export interface AnswerSource {
  /** Someone types them, having seen what was asked. A pipe's lines were written beforehand. */
  readonly interactive: boolean;
  readonly ask: ReadLine;
}

const TYPED_AHEAD_MS = 100;
const CTRL_C = "\x03";

/** Resolves once all that the terminal has kept is read. A "y" typed before a call was shown is no answer to it. */
export async function pastTypedAhead(input: NodeJS.ReadableStream = process.stdin): Promise<void> {
  await sleep(TYPED_AHEAD_MS);
  // A process that was held up gets its timer before its input, and a terminal gives one line for each read.
  let more = true;
  const onData = (): boolean => (more = true);
  input.on("data", onData);
  while (more) {
    more = false;
    await setImmediate();
  }
  input.off("data", onData);
}

/** Only in raw mode does a terminal give up a line that has no Enter yet. There, Ctrl-C is a key. */
async function dropTypedAhead(): Promise<void> {
  const { stdin } = process;
  const hear = (keys: Buffer): unknown => keys.includes(CTRL_C) && process.emit("SIGINT", "SIGINT");
  stdin.setRawMode(true).on("data", hear).resume();
  await pastTypedAhead();
  stdin.off("data", hear).setRawMode(false);
}

/** The terminal, for a command that reads it only to ask. */
export const keyboard: AnswerSource = {
  get interactive() {
    return Boolean(process.stdin.isTTY) && process.stdin.readable;
  },
  async ask(question, signal) {
    if (!keyboard.interactive) return undefined;
    await dropTypedAhead();
    // Not as a terminal, so that Ctrl-C stays a signal.
    const lines = createInterface({ input: process.stdin, output: process.stderr, terminal: false });
    const ended = new Promise<undefined>((resolve) => lines.once("close", () => resolve(undefined)));
    const line = await Promise.race([lines.question(question, { signal }), ended]).finally(() => lines.close());
    // Ctrl-D leaves the cursor behind the question.
    if (line === undefined) note("");
    return line;
  },
};
