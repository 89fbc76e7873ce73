import { StringDecoder } from "node:string_decoder";
import type { WorkspaceProgress } from "../../core/git.js";
import { gitServerText } from "../../core/git-token.js";

export interface GitListener {
  /** What the server has been sent, and may echo. */
  token?: string | undefined;
  onProgress?: ((progress: WorkspaceProgress) => void) | undefined;
}

const MAX_LINE_LENGTH = 8192;
const MAX_KEPT_LENGTH = 600;

const STEPS =
  "(?:Enumerating|Counting|Compressing|Receiving) objects|Resolving deltas|Updating files|Checking connectivity";
const AMOUNT = String.raw`\d{1,4}(?:\.\d\d)? (?:[KMG]iB|bytes?)`;
/** A server can write any line, so nothing is passed on but these words and their numbers. */
const PROGRESS = new RegExp(
  String.raw`^(?:remote: )?((?:${STEPS}): (?:\d{1,3}% \((\d{1,9})/(\d{1,9})\)|\d{1,9}\b)(?:, ${AMOUNT} \| ${AMOUNT}/s)?)`,
);
/** What a fetch says when all is well. */
const ROUTINE = /^(From |remote: Total \d|[*+] )/;

/** Reads git's standard error: it reports the progress, and keeps the end of the rest for an error's message. */
export class GitMessages {
  readonly #listener: GitListener;
  readonly #decoder = new StringDecoder();
  #line = "";
  #kept = "";

  constructor(listener: GitListener) {
    this.#listener = listener;
  }

  write(bytes: Buffer): void {
    const lines = (this.#line + this.#decoder.write(bytes)).split(/[\r\n]/);
    this.#line = (lines.pop() ?? "").slice(0, MAX_LINE_LENGTH + 1);
    for (const line of lines) this.#read(line);
  }

  end(): string {
    this.#read(this.#line);
    return this.#kept.trim();
  }

  #read(given: string): void {
    // Cutting a line short could leave a part of the token, which would not be recognised.
    if (given.length > MAX_LINE_LENGTH) return;
    const line = gitServerText(given, this.#listener.token, MAX_LINE_LENGTH);
    const [, message, done, total] = PROGRESS.exec(line) ?? [];
    if (message) {
      const fraction = Number(total) > 0 && { fraction: Math.min(1, Number(done) / Number(total)) };
      this.#listener.onProgress?.({ stage: "fetch", message, ...fraction });
    } else if (line && !ROUTINE.test(line)) this.#kept = `${this.#kept} ${line}`.slice(-MAX_KEPT_LENGTH);
  }
}
