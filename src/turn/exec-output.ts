import type { CommandResult, OutputName } from "../core/exec.js";
import type { Report } from "../queue/report.js";

/** Of each output, on the run. A list of runs carries these. */
const HEAD_CHARACTERS = 64 * 1024;
const TAIL_CHARACTERS = 64 * 1024;
/** Of each output, in events. A piece counts for more than its text, so that there is an end to their number too. */
const STREAMED_CHARACTERS = 4 * 2 ** 20;
const PIECE_COST = 100;

const gap = (count: number): string => (count > 0 ? `\n[output cut: ${count} characters are left out]\n` : "");

/** Of a character that a cut has split, neither half is kept. */
const first = (text: string, count: number): string => text.slice(0, count).replace(/[\ud800-\udbff]$/, "");
const last = (text: string, count: number): string =>
  text.slice(Math.max(0, text.length - count)).replace(/^[\udc00-\udfff]/, "");

class Output {
  #head = "";
  #tail = "";
  #length = 0;
  #streamed = 0;
  #room = STREAMED_CHARACTERS;

  /** Says whether the text is to be streamed. */
  take(text: string): boolean {
    if (this.#length < HEAD_CHARACTERS) this.#head += text;
    this.#tail += text;
    // Not at every piece, each of which would copy the whole tail.
    if (this.#tail.length > 2 * TAIL_CHARACTERS) this.#tail = this.#tail.slice(-TAIL_CHARACTERS - 1);
    this.#length += text.length;
    this.#room -= text.length + PIECE_COST;
    if (this.#room >= 0) this.#streamed = this.#length;
    return this.#room >= 0;
  }

  get isCut(): boolean {
    return this.#length > HEAD_CHARACTERS + TAIL_CHARACTERS;
  }

  get kept(): string {
    const head = this.isCut ? first(this.#head, HEAD_CHARACTERS) : this.#head;
    return head + this.#after(head.length);
  }

  /** What ends the events, if some of it was not streamed. */
  get unstreamed(): string {
    return this.#after(this.#streamed);
  }

  #after(shown: number): string {
    const tail = last(this.#tail, Math.min(TAIL_CHARACTERS, this.#length - shown));
    return gap(this.#length - shown - tail.length) + tail;
  }
}

/** A command's two outputs: stored as events while they come, and with their start and end kept for the run. */
export class ExecOutput {
  readonly #report: Pick<Report, "announce">;
  readonly #outputs = { stdout: new Output(), stderr: new Output() };

  constructor(report: Pick<Report, "announce">) {
    this.#report = report;
  }

  readonly take = async (text: string, stream: OutputName): Promise<void> => {
    if (text && this.#outputs[stream].take(text)) await this.#announce(stream, text);
  };

  async end(): Promise<Pick<CommandResult, OutputName | "truncated">> {
    const { stdout, stderr } = this.#outputs;
    await this.#announce("stdout", stdout.unstreamed);
    await this.#announce("stderr", stderr.unstreamed);
    return { stdout: stdout.kept, stderr: stderr.kept, truncated: stdout.isCut || stderr.isCut };
  }

  async #announce(stream: OutputName, output: string): Promise<void> {
    if (output) await this.#report.announce({ type: "ExecOutput", stream, output });
  }
}
