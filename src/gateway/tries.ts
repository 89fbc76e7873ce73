import type { ServerResponse } from "node:http";
import type { ModelFault } from "../core/model-fault.js";
import type { Usage } from "../core/turn.js";
import type { Budget, Demand, Grant } from "./budget.js";
import { type Forwarded, type Forwarding, forward } from "./forward.js";
import type { RelayRetries } from "./retries.js";
import type { RelayWatcher, SubagentId } from "./watcher.js";

/** A request that has passed the relay's checks. One that is asked beside the conversation has no watcher or retries. */
export interface ScreenedRequest extends Omit<Forwarding, "watched" | "mayRetry"> {
  /** Its path and model. */
  target: string;
  asker: SubagentId;
  demand?: Demand | undefined;
  budget: Budget | undefined;
  watcher: RelayWatcher | undefined;
  retries: RelayRetries | undefined;
}

/** Parsed again, because a request that waits for its turn is held as bytes: objects take many times the room. */
function limited({ body, api }: ScreenedRequest, tokens: number): Buffer {
  return Buffer.from(JSON.stringify(api.withOutputLimit(JSON.parse(body.toString()), tokens)));
}

async function tryOnce(request: ScreenedRequest, reply: ServerResponse): Promise<Forwarded> {
  const { asker, target, demand, budget, watcher, retries, signal } = request;
  await retries?.outage.wait(watcher ? AbortSignal.any([signal, watcher.leaving]) : signal, target);
  signal.throwIfAborted();
  const watched = await watcher?.beforeRequest(asker, signal);
  let grant: Grant | undefined;
  let forwarded: Forwarded | undefined;
  try {
    // The turn was to leave and has stayed, so the rest of the wait is still due.
    if (watcher?.leaving.aborted) await retries?.outage.wait(signal, target);
    grant = demand && (await budget?.admit(demand, signal));
    const body = grant && demand?.adjustable ? limited(request, grant.output) : request.body;
    const onUsage = (increase: Usage): void => {
      request.onUsage(increase);
      grant?.count(increase);
    };
    forwarded = await forward({ ...request, body, onUsage, watched, mayRetry: retries?.mayHide ?? false }, reply);
    return forwarded;
  } finally {
    grant?.settle(forwarded?.outcome ?? "free");
    watched?.end(forwarded !== undefined && !forwarded.fault);
  }
}

/** Tries a request until the harness has had an answer, or a part of one. Returns the fault that it ended with, if any. */
export async function relayRequest(request: ScreenedRequest, reply: ServerResponse): Promise<ModelFault | undefined> {
  const { asker, target, retries } = request;
  for (;;) {
    const { fault, isOwnDoing, isHeld } = await tryOnce(request, reply);
    if (!fault) retries?.noteAnswer(asker);
    else if (!isOwnDoing) retries?.noteFailure(fault, asker, target);
    if (!isHeld) return fault;
  }
}
