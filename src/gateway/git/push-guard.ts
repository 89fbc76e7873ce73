import { ProxyError } from "../dialer.js";
import { isDeletion, isWholeRef, type RefUpdate } from "./push-request.js";

export interface PushRefusal {
  url: string;
  ref?: string;
  reason: string;
}

/** What a run may push to its session's repository. */
export interface PushPolicy {
  /** Why nothing may be pushed, or else a function that says why a ref may not be. It must not reject. */
  refusal: string | ((ref: string) => Promise<string | undefined>);
  /** Awaited before anything of an allowed push leaves the host. */
  beforeEffect(): Promise<void>;
  /** Awaited before the refs are sent, with the commits that they are to have. A `ProxyError` stops the push. */
  beforeUpdates(updates: RefUpdate[], signal: AbortSignal): Promise<void>;
  /** Called once for each distinct refusal, up to a limit. */
  onRefused(refusal: PushRefusal): void;
}

const MAX_REPORTED_REFUSALS = 100;
const MAX_REPORTED_REF_CHARACTERS = 255;

/** Decides on one run's pushes, and reports those that it refuses. */
export class PushGuard {
  readonly #ownUrl: string;
  readonly #policy: PushPolicy;
  readonly #reported = new Set<string>();
  readonly #ended: AbortSignal;

  constructor(ownUrl: string, policy: PushPolicy, ended: AbortSignal) {
    this.#ownUrl = ownUrl;
    this.#policy = policy;
    this.#ended = ended;
  }

  /** Whether any ref could be allowed there. */
  isOpen(url: string): boolean {
    return url === this.#ownUrl && typeof this.#policy.refusal !== "string";
  }

  async refusalOfUpdate(url: string, update: RefUpdate, hasOptions: boolean): Promise<string | undefined> {
    const { ref } = update;
    if (isDeletion(update)) return this.report({ url, ref, reason: "turnhold never lets a ref be deleted" });
    if (hasOptions) return this.report({ url, ref, reason: "turnhold passes no push options on. Push without -o" });
    return this.refusalOfRef(url, ref);
  }

  async refusalOfRef(url: string, ref: string): Promise<string | undefined> {
    const reason = await this.#reasonAgainst(url, ref);
    return reason && this.report({ url, ref, reason });
  }

  /** Returns the reason. */
  report({ url, ref, reason }: PushRefusal): string {
    const shown = ref?.slice(0, MAX_REPORTED_REF_CHARACTERS).replace(/[\p{Cc}\p{Cf}\p{Cs}]/gu, "\ufffd");
    const refusal = { url, ...(shown && { ref: shown }), reason };
    const key = JSON.stringify(refusal);
    if (!this.#ended.aborted && !this.#reported.has(key) && this.#reported.size < MAX_REPORTED_REFUSALS) {
      this.#reported.add(key);
      this.#policy.onRefused(refusal);
    }
    return reason;
  }

  async beforeEffect(signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    await this.#policy.beforeEffect().catch(() => {
      throw new ProxyError(503, "turnhold could not record that this run pushes. Try again.");
    });
    signal.throwIfAborted();
  }

  async beforeUpdates(updates: RefUpdate[], signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    await this.#policy.beforeUpdates(updates, signal);
    await this.beforeEffect(signal);
  }

  async #reasonAgainst(url: string, ref: string): Promise<string | undefined> {
    const { refusal } = this.#policy;
    this.#ended.throwIfAborted();
    if (url !== this.#ownUrl) return "turnhold lets only the session's own repository be pushed to, not a submodule";
    if (typeof refusal === "string") return refusal;
    return isWholeRef(ref) ? refusal(ref) : "that is not a valid name for a ref";
  }
}
