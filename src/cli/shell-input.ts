import { spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import type { Terminal } from "../core/terminal.js";

const [CTRL_BRACKET, DETACH_KEY, NEWLINE] = [0x1d, 0x64, 0x0a];
const CTRL_D = "\x04";
const END_OF_INPUT_MS = 200;

export const DETACH_KEYS = "Ctrl-] then d";

/** Leaves the alternate screen, shows the cursor, and turns off mouse, focus and paste reports, keypad modes and colours. */
const RESET_MODES = "\x1b[?1047l\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004l\x1b[?1l\x1b>\x1b[0m";

/** Sends every key to the terminal, and follows the window's size. Returns the function that restores the tty. */
export function passKeys(terminal: Terminal): () => void {
  const { stdin, stdout } = process;
  let isEscaped = false;
  const type = (keys: Buffer): void => {
    const sent: number[] = [];
    let detaches = false;
    for (const key of keys) {
      detaches = isEscaped && key === DETACH_KEY;
      if (detaches) break;
      if (isEscaped && key !== CTRL_BRACKET) sent.push(CTRL_BRACKET);
      isEscaped = !isEscaped && key === CTRL_BRACKET;
      if (!isEscaped) sent.push(key);
    }
    if (sent.length > 0) void terminal.write(Uint8Array.from(sent));
    if (detaches) terminal.detach();
  };
  const resize = (): void => terminal.resize(stdout.columns, stdout.rows);
  const detach = (): void => terminal.detach();
  stdin.setRawMode(true).on("data", type).on("end", detach).on("error", detach);
  // Node's raw mode still adds a carriage return to each line feed, which misplaces a full-screen program's text.
  spawnSync("stty", ["-opost"], { stdio: ["inherit", "ignore", "ignore"] });
  stdout.on("resize", resize);
  return () => {
    stdout.off("resize", resize);
    if (stdout.isTTY) stdout.write(RESET_MODES);
    stdin.off("data", type).setRawMode(false).pause();
  };
}

/** A pipe or a file, typed into the terminal. */
export class PipedInput {
  /** How many of the bytes were not the user's. */
  addedBytes = 0;
  readonly #over = new AbortController();

  constructor(terminal: Terminal) {
    this.#copy(terminal).catch(() => {});
  }

  stop(): void {
    this.#over.abort();
    process.stdin.destroy();
  }

  async #copy(terminal: Terminal): Promise<void> {
    const add = (text: string): Promise<void> => {
      this.addedBytes += text.length;
      return terminal.write(text);
    };
    let last: number | undefined = NEWLINE;
    for await (const bytes of process.stdin as AsyncIterable<Buffer>) {
      await terminal.write(bytes);
      last = bytes.at(-1);
    }
    if (last !== NEWLINE) await add("\n");
    // A pty has no lasting end of input: each Ctrl-D ends one reader, and one sent while a command runs is lost.
    for (;;) {
      await sleep(END_OF_INPUT_MS, undefined, { signal: this.#over.signal });
      await add(CTRL_D);
    }
  }
}
