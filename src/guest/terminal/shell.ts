import { EventEmitter, once } from "node:events";
import { createInterface } from "node:readline";
import type { Duplex } from "node:stream";
import type { TerminalCommand, TerminalReport } from "../protocol/terminal.js";
import type { Pty } from "./pty.js";
import { Scrollback, withoutQueries } from "./scrollback.js";

const SCROLLBACK_BYTES = 256 * 1024;
/** The pty is not read while every viewer is further behind. One more read must still fit in the scrollback. */
const MAX_LAG_BYTES = 128 * 1024;
const PIECE_BYTES = 32 * 1024;
const MAX_NOTICES = 8;

interface Notice {
  index: number;
  text: string;
  /** Its place in the output. */
  offset: number;
}

interface Viewer {
  /** Of the next output to send. */
  offset: number;
  nextNotice: number;
}

type Report = (report: TerminalReport) => Promise<void>;

const send = (stream: Duplex, report: TerminalReport): boolean => stream.write(`${JSON.stringify(report)}\n`);

/** A shell, what it has lately written, and those who watch it. The fastest of them sets its pace. */
export class Shell {
  readonly pty: Pty;
  /** Set once all of the output has been read. */
  exitCode: number | undefined;
  readonly #scrollback = new Scrollback(SCROLLBACK_BYTES);
  readonly #notices: Notice[] = [];
  readonly #viewers = new Set<Viewer>();
  readonly #changes = new EventEmitter().setMaxListeners(0);

  constructor(pty: Pty) {
    this.pty = pty;
    void this.#readOutput();
  }

  get viewers(): number {
    return this.#viewers.size;
  }

  /** The host repeats a notice for each new terminal, which the others need not hear again. */
  notice(text: string): void {
    if (text === this.#notices.at(-1)?.text) return;
    this.#notices.push({ index: (this.#notices.at(-1)?.index ?? -1) + 1, text, offset: this.#scrollback.end });
    if (this.#notices.length > MAX_NOTICES) this.#notices.shift();
    this.#changes.emit("output");
  }

  /** Resolves once the viewer has been sent the exit code. Rejects if it leaves before. */
  async serve(stream: Duplex, signal: AbortSignal): Promise<void> {
    const report: Report = async (message) => {
      signal.throwIfAborted();
      if (!send(stream, message)) await once(stream, "drain", { signal });
    };
    const viewer = { offset: this.#scrollback.start, nextNotice: 0 };
    this.#viewers.add(viewer);
    this.#obey(stream, signal);
    try {
      await this.#show(viewer, report, signal);
    } finally {
      this.#viewers.delete(viewer);
      this.#changes.emit("room");
    }
  }

  async #readOutput(): Promise<void> {
    const lags = ({ offset }: Viewer): boolean => this.#scrollback.end - offset > MAX_LAG_BYTES;
    for await (const bytes of this.pty.output as AsyncIterable<Buffer>) {
      for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
        while (this.#viewers.size > 0 && [...this.#viewers].every(lags)) await once(this.#changes, "room");
        this.#scrollback.append(bytes.subarray(at, at + PIECE_BYTES));
        this.#changes.emit("output");
      }
    }
    this.exitCode = await this.pty.exited;
    this.#changes.emit("output");
  }

  async #show(viewer: Viewer, report: Report, signal: AbortSignal): Promise<void> {
    const scrollback = this.#scrollback;
    const replay = { start: viewer.offset, end: scrollback.end };
    let replayed: Buffer | undefined = withoutQueries(scrollback.read(replay.start, replay.end));
    await report({ type: "at", offset: viewer.offset });
    for (;;) {
      const notice = this.#notices.find(({ index }) => index >= viewer.nextNotice);
      if (viewer.offset >= replay.end) replayed = undefined;
      if (notice && notice.offset <= viewer.offset) {
        viewer.nextNotice = notice.index + 1;
        await report({ type: "notice", index: notice.index, text: notice.text });
      } else if (!replayed && viewer.offset < scrollback.start) {
        viewer.offset = scrollback.start;
        await report({ type: "at", offset: viewer.offset });
      } else if (viewer.offset < scrollback.end) {
        const from = viewer.offset;
        const to = Math.min(from + PIECE_BYTES, replayed ? replay.end : scrollback.end, notice?.offset ?? Infinity);
        const bytes = replayed?.subarray(from - replay.start, to - replay.start) ?? scrollback.read(from, to);
        viewer.offset = to;
        this.#changes.emit("room");
        await report({ type: "output", bytes: bytes.toString("base64") });
      } else if (this.exitCode === undefined) {
        await once(this.#changes, "output", { signal });
      } else {
        return report({ type: "exit", exitCode: this.exitCode });
      }
    }
  }

  /** Input waits its turn apart, so that a program which does not read can still be resized or killed. The host bounds it. */
  #obey(stream: Duplex, signal: AbortSignal): void {
    let typed = Promise.resolve();
    const type = async (bytes: Buffer): Promise<void> => {
      signal.throwIfAborted();
      await this.pty.write(bytes);
      // Not awaited, or Ctrl-C would wait behind the output that it is meant to stop.
      if (stream.writable) send(stream, { type: "received", bytes: bytes.length });
    };
    const lines = createInterface({ input: stream }).on("error", () => {});
    lines.on("line", (line) => {
      // A stream that is cut ends with half a line.
      if (!line.endsWith("}")) return;
      const command: TerminalCommand = JSON.parse(line);
      if (command.type === "resize") this.pty.resize(command);
      else if (command.type === "kill") this.pty.hangUp();
      else typed = typed.then(() => type(Buffer.from(command.bytes, "base64"))).catch(() => {});
    });
  }
}
