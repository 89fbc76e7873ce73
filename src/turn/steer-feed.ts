import { hasCode, messageOf } from "../core/errors.js";
import type { SteerInput, SteersAsked } from "../harness/turn.js";
import type { Attempt } from "../queue/attempt.js";
import type { StoredSteer } from "../queue/steers.js";

/** Puts a steer's files where the harness can read them, and resolves with their paths. */
type StageFiles = (steer: StoredSteer) => Promise<string[]>;

/** Answers a harness that asks for the user's messages. */
export class SteerFeed {
  readonly #attempt: Attempt;
  readonly #stage: StageFiles;
  readonly #given: SteerInput[] = [];
  readonly #ended = new AbortController();
  #latest: Promise<unknown> = Promise.resolve();

  constructor(attempt: Attempt, stage: StageFiles) {
    this.#attempt = attempt;
    this.#stage = stage;
  }

  /** Those that have come before the harness begins. */
  async waiting(): Promise<SteerInput[]> {
    await this.#fetch(() => this.#attempt.steering.take());
    return [...this.#given];
  }

  async steers({ after, closing }: SteersAsked): Promise<SteerInput[]> {
    const { steering, isPlanning, signal } = this.#attempt;
    const hasMore = (): boolean => this.#given.length > after;
    // A run that plans goes on after its pause, and so stays open.
    if (closing) await this.#fetch(async () => (hasMore() ? [] : isPlanning ? steering.take() : steering.close()));
    while (!closing && !hasMore()) {
      await steering.untilNews(AbortSignal.any([signal, this.#ended.signal]));
      await this.#fetch(() => steering.take());
    }
    return this.#given.slice(after);
  }

  /** Resolves when no file is being written. */
  async end(): Promise<void> {
    this.#ended.abort(null);
    await this.#latest;
  }

  #fetch(take: () => Promise<StoredSteer[]>): Promise<void> {
    const fetched = this.#latest.then(async () => {
      for (const steer of this.#ended.signal.aborted ? [] : await take()) this.#given.push(await this.#inputOf(steer));
    });
    this.#latest = fetched.catch(() => {});
    return fetched;
  }

  /** A file that has no room does not cost the turn its life. */
  async #inputOf(steer: StoredSteer): Promise<SteerInput> {
    const { steerId, message } = steer;
    try {
      return { steerId, message, attachments: steer.attachments ? await this.#stage(steer) : [] };
    } catch (error) {
      if (!hasCode(error, "workspace_full", "invalid_request")) throw error;
      this.#attempt.report.warn(`The files of a steering message could not be stored: ${messageOf(error)}`);
      return { steerId, message: `${message}\n\n(The files of this message could not be stored.)`, attachments: [] };
    }
  }
}
