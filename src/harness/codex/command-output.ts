import type { TurnReport } from "../turn-report.js";

/** A command that ends sooner has only its result. */
const SEND_EVERY_MS = 250;

interface Output {
  unsent: string;
  bytesLeft: number;
  hasSent: boolean;
  timer?: NodeJS.Timeout | undefined;
}

/**
 * Reports the beginning of each running command's output, in a few events a second. Codex leaves out what a
 * command prints in its first 150 ms or so.
 */
export class CommandOutput {
  readonly #report: TurnReport;
  readonly #maxBytes: number;
  readonly #outputs = new Map<string, Output>();

  constructor(report: TurnReport, maxBytes: number) {
    this.#report = report;
    this.#maxBytes = maxBytes;
  }

  /** False once no more of this call is wanted. */
  add(id: string, text: string): boolean {
    const output = this.#outputs.get(id) ?? { unsent: "", bytesLeft: this.#maxBytes, hasSent: false };
    this.#outputs.set(id, output);
    const bytes = Buffer.from(text);
    const fits = bytes.length <= output.bytesLeft;
    // As a stream, so that a character which is cut is left out.
    output.unsent += fits ? text : new TextDecoder().decode(bytes.subarray(0, output.bytesLeft), { stream: true });
    output.bytesLeft = fits ? output.bytesLeft - bytes.length : 0;
    // A receiver that fails does so for the turn's next event too.
    output.timer ??= setTimeout(() => void this.#send(id, output).catch(() => {}), SEND_EVERY_MS).unref();
    return output.bytesLeft > 0;
  }

  async end(id: string): Promise<void> {
    const output = this.#outputs.get(id);
    this.#outputs.delete(id);
    clearTimeout(output?.timer);
    if (output?.hasSent) await this.#send(id, output);
  }

  #send(id: string, output: Output): Promise<void> {
    const { unsent } = output;
    Object.assign(output, { unsent: "", hasSent: true, timer: undefined });
    return this.#report.toolOutput(id, unsent);
  }
}
