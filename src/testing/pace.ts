import { setTimeout } from "node:timers/promises";
import { TurnholdError } from "../core/errors.js";
import type { Split } from "./dialect.js";
import type { Pace } from "./script.js";

const PACED_DELTA_LENGTH = 16;

export function checkPace({ firstTokenMs = 0, tokensPerSecond = 1 }: Pace): void {
  if (Number.isFinite(firstTokenMs) && firstTokenMs >= 0 && tokensPerSecond > 0) return;
  throw new TurnholdError(
    "invalid_settings",
    "A pace needs a firstTokenMs of 0 or more, and a tokensPerSecond above 0.",
  );
}

/** Times one reply, from the moment that it is made. */
export class ReplyTimer {
  readonly #firstTokenAt: number;
  readonly #msPerToken: number;
  readonly #signal: AbortSignal;

  constructor(pace: Pace, signal: AbortSignal) {
    checkPace(pace);
    this.#firstTokenAt = performance.now() + (pace.firstTokenMs ?? 0);
    this.#msPerToken = 1000 / (pace.tokensPerSecond ?? Number.POSITIVE_INFINITY);
    this.#signal = signal;
  }

  /** Whether tokens take time, so that a stream has to be written piece by piece. */
  get isGradual(): boolean {
    return this.#msPerToken > 0;
  }

  /** Splits by code point, since half a surrogate pair is not valid JSON to every client. */
  readonly split: Split = (text) => {
    const points = [...text];
    const quarter = Math.ceil(points.length / 4);
    const size = this.isGradual ? Math.min(quarter, PACED_DELTA_LENGTH) : quarter;
    const deltas: string[] = [];
    for (let at = 0; at < points.length; at += size) deltas.push(points.slice(at, at + size).join(""));
    return deltas;
  };

  /** Resolves when the model has made this many tokens. Rejects if the client goes first. */
  async reach(tokens: number): Promise<void> {
    const left = this.#firstTokenAt + tokens * this.#msPerToken - performance.now();
    if (left > 0) await setTimeout(Math.ceil(left), undefined, { signal: this.#signal });
  }
}
