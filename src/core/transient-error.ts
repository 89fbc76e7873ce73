import { TurnholdError } from "./errors.js";

/**
 * A failure that may pass by itself: a service is silent, overloaded or full. A wrong setting is never one. When a
 * provider or a store throws it, runs wait for the service instead of failing.
 *
 * @example
 * if (response.status === 503) throw new TransientError("sandbox_unavailable", "The machine service is restarting.");
 */
export class TransientError extends TurnholdError {}
