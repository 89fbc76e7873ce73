import { TurnholdError } from "./errors.js";

/** A failure that may pass by itself: a service is silent, overloaded or full. A wrong setting is never one. */
export class TransientError extends TurnholdError {}
