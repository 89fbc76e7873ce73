import { closeSync, constants, fstatSync, ftruncateSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { HarnessKind, HarnessSettings } from "../harness/definitions.js";
import { HARNESSES } from "../harness/definitions.js";
import { linesOf } from "../harness/file-lines.js";
import type { TranscriptMark } from "../harness/transcript.js";
import { checkTranscriptGrew, openTranscript, readTranscriptMark } from "../harness/transcript.js";
import type { SteerInput, TurnRequest } from "../harness/turn.js";

/** Claude Code writes a request's line moments after sending it, or seconds on a machine that stalls. */
const REQUEST_LINE_MS = 3000;
const POLL_MS = 2;

const hasId = (line: Buffer, id: string): boolean => line.includes(`"${id}"`);

/** One turn's checks of its transcript. Each reads only what is new since the last. */
export class TurnTranscript {
  readonly stateDir: string;
  readonly #kind: HarnessKind;
  readonly #nativeId: string | undefined;
  #mark: TranscriptMark | undefined;
  #sizeAtStart = 0;
  /** A turn that went on from a transcript without its prompt would have lost the user's message. */
  #lacksPrompt: boolean;
  /** By the id of each steer that the turn was given: whether a check has found it. */
  readonly #steers = new Map<string, boolean>();
  #seenMessageId: string | undefined;

  constructor({ settings, nativeId, resumed, deferred, steers = [] }: TurnRequest<HarnessSettings>, stateDir: string) {
    this.stateDir = stateDir;
    this.#kind = settings.kind;
    this.#nativeId = nativeId;
    this.#lacksPrompt = !resumed && !deferred;
    this.expect(steers);
  }

  /** The steers that it held at the last check. */
  get steerIds(): string[] {
    return [...this.#steers].flatMap(([steerId, isHeld]) => (isHeld ? steerId : []));
  }

  expect(steers: SteerInput[]): void {
    for (const { steerId } of steers) if (!this.#steers.has(steerId)) this.#steers.set(steerId, false);
  }

  readonly #findSteers = (line: Buffer): void => {
    const { holdsSteer } = HARNESSES[this.#kind].transcripts;
    for (const [steerId, isHeld] of this.#steers)
      if (!isHeld && holdsSteer(line, steerId)) this.#steers.set(steerId, true);
  };

  async open(): Promise<void> {
    if (this.#nativeId) this.#mark = await readTranscriptMark(this.#kind, this.stateDir, this.#nativeId);
    this.#sizeAtStart = this.#mark?.size ?? 0;
  }

  /** In mid-turn, while nothing writes. */
  async check(nativeId: string, lastMessageId?: string): Promise<void> {
    const onLine = (line: Buffer): void => {
      this.#findSteers(line);
      if (lastMessageId && hasId(line, lastMessageId)) this.#seenMessageId = lastMessageId;
    };
    const expected = { beyond: -1, withPrompt: this.#lacksPrompt, onLine };
    this.#mark = await checkTranscriptGrew(this.#mark, this.#kind, this.stateDir, nativeId, expected);
    this.#lacksPrompt = false;
  }

  /** The same for a harness that was killed, perhaps in the middle of a line. */
  async mend(nativeId: string): Promise<void> {
    await this.#withFile(nativeId, constants.O_RDWR, async (file, from, size) => {
      let end = from;
      for await (const line of linesOf(file, from, size)) end += line.length + 1;
      if (end < size) ftruncateSync(file, end);
    });
    await this.check(nativeId);
  }

  async checkEnd(nativeId: string): Promise<void> {
    const expected = { beyond: this.#sizeAtStart, onLine: this.#findSteers };
    await checkTranscriptGrew(this.#mark, this.#kind, this.stateDir, nativeId, expected);
  }

  /** Waits until the transcript has all that led to the request which has just been sent. */
  async awaitRequest(nativeId: string, lastMessageId: string | undefined, ms = REQUEST_LINE_MS): Promise<void> {
    const { lines } = HARNESSES[this.#kind].transcripts;
    if (!lines) return;
    const isNew = lastMessageId !== undefined && lastMessageId !== this.#seenMessageId;
    let [hasMessage, endsInRequest] = [!isNew, false];
    const read = (line: Buffer): void => {
      hasMessage ||= isNew && hasId(line, lastMessageId);
      if (line.includes(lines.request)) endsInRequest = true;
      else if (line.includes(lines.message)) endsInRequest = false;
    };
    await this.#follow(nativeId, ms, read, () => hasMessage && endsInRequest);
    this.#seenMessageId = lastMessageId;
  }

  /** Waits until the transcript has this message of the model's, and so all that came before it. */
  async awaitMessage(nativeId: string, messageId: string, ms: number): Promise<void> {
    if (messageId === this.#seenMessageId) return;
    await this.#awaitLine(nativeId, ms, (line) => hasId(line, messageId));
    this.#seenMessageId = messageId;
  }

  /** Waits until the transcript has the result of a call whose end has been reported. */
  async awaitResult(nativeId: string, callId: string, ms: number): Promise<void> {
    const { result } = HARNESSES[this.#kind].transcripts;
    if (result) await this.#awaitLine(nativeId, ms, (line) => line.includes(result) && hasId(line, callId));
  }

  async #awaitLine(nativeId: string, ms: number, matches: (line: Buffer) => boolean): Promise<void> {
    let isWritten = false;
    const read = (line: Buffer): void => {
      isWritten ||= matches(line);
    };
    await this.#follow(nativeId, ms, read, () => isWritten);
  }

  /** Gives `read` each line that no check has read, as it is written, until `isDone` or for `ms`. */
  async #follow(nativeId: string, ms: number, read: (line: Buffer) => void, isDone: () => boolean): Promise<void> {
    let offset: number | undefined;
    for (const deadline = performance.now() + ms; performance.now() < deadline; await sleep(POLL_MS)) {
      await this.#withFile(nativeId, constants.O_RDONLY, async (file, from, size) => {
        offset ??= from;
        for await (const line of linesOf(file, offset, size)) {
          offset += line.length + 1;
          read(line);
        }
      });
      if (isDone()) return;
    }
  }

  /** Gives `use` the part that no check has read. A missing file is left for the check to report. */
  async #withFile(
    nativeId: string,
    access: number,
    use: (file: number, from: number, size: number) => Promise<void>,
  ): Promise<void> {
    const { file } = openTranscript(this.#kind, this.stateDir, nativeId, access) ?? {};
    if (file === undefined) return;
    try {
      await use(file, this.#mark?.size ?? 0, fstatSync(file).size);
    } finally {
      closeSync(file);
    }
  }
}
