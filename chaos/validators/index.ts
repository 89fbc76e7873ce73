import type { History } from "../history.js";
import { contained } from "./contained.js";
import { explained } from "./explained.js";
import { inOrder } from "./in-order.js";
import { kept } from "./kept.js";
import { once } from "./once.js";
import { resumable } from "./resumable.js";
import { whole } from "./whole.js";

const VALIDATORS = { once, inOrder, whole, resumable, contained, kept, explained };

/** What each validator has against a history. */
export type Verdict = Record<keyof typeof VALIDATORS, string[]>;

export function validate(history: History): Verdict {
  return Object.fromEntries(Object.entries(VALIDATORS).map(([name, check]) => [name, [...check(history)]])) as Verdict;
}
