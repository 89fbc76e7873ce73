import type { SteerInput } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import { type AppServer, AppServerError } from "./app-server.js";
import { inputOf } from "./input.js";
import type { InputPart } from "./protocol.js";
import { steerMark } from "./steer-mark.js";

/** Codex refuses a longer message. */
const MAX_INPUT_CHARACTERS = 2 ** 20;

interface Unread {
  steerId: string;
  input: InputPart[];
  /** How the running turn of Codex's got it, if it has. */
  given?: "atStart" | "later" | undefined;
}

const lengthOf = (input: readonly InputPart[]): number => input.reduce((sum, { text }) => sum + (text?.length ?? 0), 0);

/** The steering messages of one turn of ours, each kept until Codex has put it in the conversation. */
export class CodexSteers {
  readonly #server: AppServer;
  readonly #report: TurnReport;
  #unread: Unread[] = [];
  #running: { threadId: string; expectedTurnId: string } | undefined;
  /** One step at a time, so that the messages keep their order. */
  #last: Promise<unknown> = Promise.resolve();

  constructor(server: AppServer, report: TurnReport) {
    this.#server = server;
    this.#report = report;
  }

  hasUnread(): Promise<boolean> {
    return this.#inOrder(async () => this.#unread.length > 0);
  }

  add(steers: readonly SteerInput[]): Promise<void> {
    return this.#inOrder(async () => {
      for (const { steerId, message, attachments } of steers) {
        const input: InputPart[] = [
          { type: "text", text: steerMark(steerId) },
          ...(await inputOf(message, attachments)),
        ];
        if (lengthOf(input) <= MAX_INPUT_CHARACTERS) this.#unread.push({ steerId, input });
        else await this.#report.warn("A steering message was too long for Codex, which did not read it.");
      }
      await this.#send();
    });
  }

  /** The input of a turn that is about to start, with the messages that wait. Any that do not fit follow at once. */
  startWith(own: readonly InputPart[]): Promise<InputPart[]> {
    return this.#inOrder(async () => {
      const input = [...own];
      for (const steer of this.#unread) {
        if (lengthOf(input) + lengthOf(steer.input) > MAX_INPUT_CHARACTERS) break;
        input.push(...steer.input);
        steer.given = "atStart";
      }
      return input;
    });
  }

  /** From now on messages go to this turn of Codex's. */
  sendTo(threadId: string, turnId: string): Promise<void> {
    this.#running = { threadId, expectedTurnId: turnId };
    return this.#inOrder(() => this.#send());
  }

  /** Reports those that a message of the conversation holds, and says whether there were any. */
  async read(content: readonly InputPart[]): Promise<boolean> {
    const read = this.#unread.filter(({ steerId }) => content.some(({ text }) => text === steerMark(steerId)));
    this.#unread = this.#unread.filter((steer) => !read.includes(steer));
    for (const { steerId } of read) await this.#report.steerRead(steerId);
    return read.length > 0;
  }

  /** Codex's turn is over, and has forgotten what it did not read. */
  turnEnded(hasCompleted: boolean): Promise<void> {
    this.#running = undefined;
    return this.#inOrder(async () => {
      // Only a hook keeps a turn from reading its first message, and it would do so every time.
      const blocked = this.#unread.filter(({ given }) => hasCompleted && given === "atStart");
      this.#unread = this.#unread.filter((steer) => !blocked.includes(steer));
      for (const steer of this.#unread) steer.given = undefined;
      if (blocked.length > 0) await this.#report.warn("A hook kept a steering message from the model.");
    });
  }

  async #send(): Promise<void> {
    for (const steer of this.#unread.filter(({ given }) => !given)) {
      if (!this.#running) return;
      try {
        await this.#server.call("turn/steer", { ...this.#running, input: steer.input });
        steer.given = "later";
      } catch (error) {
        // It was too late for this turn. If the process has ended instead, the turn's reader says so.
        if (error instanceof AppServerError || this.#server.process.pid === undefined) return;
        throw error;
      }
    }
  }

  #inOrder<T>(step: () => Promise<T>): Promise<T> {
    const done = this.#last.then(step);
    this.#last = done.catch(() => {});
    return done;
  }
}
