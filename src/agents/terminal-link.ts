import { randomBytes } from "node:crypto";
import type { Duplex } from "node:stream";
import { TurnholdError } from "../core/errors.js";
import { inputDropped, inputInDoubt, MAX_WAITING_INPUT_BYTES, terminalGone } from "../core/terminal.js";
import { type TerminalCommand, terminalReportSchema } from "../guest/protocol/terminal.js";
import { jsonLines } from "../sandbox/json-lines.js";
import type { TerminalFrame } from "../wire/terminal.js";
import type { AttachCall, AttachOptions } from "./attach.js";

const MAX_REPORT_BYTES = 64 * 1024;
/** Each waiting message costs memory besides its bytes. */
const MAX_WAITING_MESSAGES = 16_384;

export const newTerminalId = (): string => randomBytes(6).toString("hex");

export interface TerminalRequest {
  terminalId: string;
  create: boolean;
  cols: number;
  rows: number;
  /** Output before this offset is left out. */
  offset: number;
}

export interface TerminalLinkParts {
  attach(call: AttachCall, options: AttachOptions): Promise<Duplex | undefined>;
  /** Gets output as bytes. Nothing more is read from the computer until it resolves. */
  emit(message: TerminalFrame | Buffer): Promise<void>;
  /** Detaches. */
  signal: AbortSignal;
}

/** @internal The host's end of one viewer's stream to a terminal. It takes input at once, and accounts for all of it. */
export class TerminalLink {
  /** Resolves after `exit` or `ended` has been emitted. Rejects if there was no terminal, or the way to it broke. */
  readonly done: Promise<void>;
  readonly #parts: TerminalLinkParts;
  /** Input from before there was a stream. */
  readonly #early: Buffer[] = [];
  /** Only the latest of each counts, so a client cannot pile them up behind a computer that does not read. */
  readonly #commands = new Map<"resize" | "kill", TerminalCommand>();
  #stream: Duplex | undefined;
  #unreceived = 0;
  #waitingMessages = 0;
  #isOver = false;

  constructor(request: TerminalRequest, parts: TerminalLinkParts) {
    this.#parts = parts;
    this.done = this.#run(request);
  }

  /** Never waits for the terminal: a Ctrl-C or an acknowledgement may be next in line. */
  async write(bytes: Buffer): Promise<void> {
    if (bytes.length === 0) return;
    const isFull = this.#unreceived + bytes.length > MAX_WAITING_INPUT_BYTES;
    // The guest could confirm what it has not read, so the stream's own backlog counts too.
    const isCrowded =
      this.#waitingMessages >= MAX_WAITING_MESSAGES ||
      (this.#stream?.writableLength ?? 0) > 2 * MAX_WAITING_INPUT_BYTES;
    if (this.#isOver || isFull || isCrowded) return this.#reportLost(bytes.length, inputDropped);
    this.#unreceived += bytes.length;
    this.#waitingMessages++;
    // A copy, since a small message may be a slice of a large read.
    if (this.#stream) this.#type(bytes);
    else this.#early.push(Buffer.from(bytes));
  }

  resize({ cols, rows }: { cols: number; rows: number }): void {
    this.#commands.set("resize", { type: "resize", cols, rows });
    this.#sendCommands();
  }

  kill(): void {
    this.#commands.set("kill", { type: "kill" });
    this.#sendCommands();
  }

  async #run(request: TerminalRequest): Promise<void> {
    let last: TerminalFrame;
    try {
      last = await this.#relay(await this.#attach(request), request);
    } finally {
      this.#isOver = true;
      this.#stream?.destroy();
      if (this.#unreceived > 0) await this.#reportLost(this.#unreceived, this.#stream ? inputInDoubt : inputDropped);
    }
    await this.#parts.emit(last);
  }

  async #attach({ offset: _, ...call }: TerminalRequest): Promise<Duplex> {
    const { attach, signal } = this.#parts;
    // No terminal outlives its computer, so a restore could not bring one back.
    const stream = await attach({ type: "terminal", ...call }, { wake: call.create ? "restore" : "thaw", signal });
    if (!stream) throw terminalGone(call.terminalId);
    this.#stream = stream.on("drain", () => this.#sendCommands()).on("error", () => {});
    signal.throwIfAborted();
    signal.addEventListener("abort", () => stream.destroy());
    if (this.#early.length > 0) this.#type(Buffer.concat(this.#early.splice(0)));
    this.#sendCommands();
    return stream;
  }

  /** Resolves with the frame that ends it. */
  async #relay(stream: Duplex, { terminalId, offset: wanted }: TerminalRequest): Promise<TerminalFrame> {
    const { emit, signal } = this.#parts;
    let offset: number | undefined;
    try {
      for await (const report of jsonLines(stream, terminalReportSchema, MAX_REPORT_BYTES)) {
        if (report.type === "exit") return { event: "exit", exit_code: report.exitCode };
        if (report.type === "at") {
          const next = Math.max(report.offset, wanted);
          const opened = { event: "opened", terminal_id: terminalId, offset: next } as const;
          await emit(offset === undefined ? opened : { event: "skipped", offset: next });
          offset = report.offset;
        } else if (report.type === "output") {
          const bytes = Buffer.from(report.bytes, "base64");
          const unseen = bytes.subarray(Math.max(wanted - (offset ?? 0), 0));
          offset = (offset ?? 0) + bytes.length;
          if (unseen.length > 0) await emit(unseen);
        } else if (report.type === "notice") {
          // A client may print it on a terminal, as words of turnhold's.
          await emit({ event: "notice", index: report.index, message: report.text.replace(/\p{Cc}/gu, " ") });
        } else {
          const bytes = Math.min(report.bytes, this.#unreceived);
          this.#unreceived -= bytes;
          this.#waitingMessages = this.#unreceived > 0 ? Math.max(this.#waitingMessages - 1, 0) : 0;
          await emit({ event: "received", bytes });
        }
      }
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof TurnholdError) return { event: "ended", error: error.message, error_type: error.code };
    }
    throw new TurnholdError(
      "closed",
      "The connection to the terminal broke. Reattach to see whether it is still there.",
    );
  }

  #reportLost(bytes: number, notice: typeof inputDropped): Promise<void> {
    return this.#parts.emit({ event: "input_lost", bytes, message: notice(bytes).message });
  }

  #type(bytes: Buffer): void {
    this.#send({ type: "input", bytes: bytes.toString("base64") });
  }

  #sendCommands(): void {
    if (!this.#stream || this.#stream.writableNeedDrain) return;
    for (const command of this.#commands.values()) this.#send(command);
    this.#commands.clear();
  }

  #send(command: TerminalCommand): void {
    this.#stream?.write(`${JSON.stringify(command)}\n`);
  }
}
