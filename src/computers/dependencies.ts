import { createHash, randomUUID } from "node:crypto";
import type { StoreAccess } from "../checkpoint/pack-stores.js";
import type { CheckpointStore } from "../checkpoint/store.js";
import { abortable } from "../core/abort.js";
import { hasCode, messageOf, systemCodeOf, TransientError, TurnholdError, toFailure } from "../core/errors.js";
import type { HarnessKind } from "../harness/definitions.js";
import { CheckFailed, type Dependency } from "../queue/dependency.js";
import type { Outages } from "../queue/outages.js";
import type { Provider } from "../sandbox/provider.js";

/** Engines and checkpoint stores, as the queue sees them. */

const STORE_CHECK_TIMEOUT_MS = 60_000;
const STORE_PROBE_TIMEOUT_MS = 30_000;
const STORE_PROBE_SECONDS = 2;
const MAX_STORE_TRIES = 3;
const PROBE_FOLDER = "00000000-0000-0000-0000-000000000000";

const TRANSIENT_CODES =
  /^(ECONN(REFUSED|RESET|ABORTED)|EPIPE|ETIMEDOUT|E(HOST|NET)(UNREACH|DOWN)|ENOTFOUND|EAI_AGAIN|ENOSPC|EDQUOT|ESTALE)$/;
const TRANSIENT_STATUSES = [429, 500, 502, 503, 504, 507];

/** Whether a store failed for want of an answer or of room, by any error in the chain of causes. */
function isTransientStoreError(error: unknown, depth = 5): boolean {
  if (!(error instanceof Error) || depth === 0 || hasCode(error, "database_unavailable")) return false;
  const status = (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
  return (
    error instanceof TransientError ||
    error.name === "TimeoutError" ||
    TRANSIENT_CODES.test(systemCodeOf(error) ?? "") ||
    TRANSIENT_STATUSES.includes(status ?? 0) ||
    isTransientStoreError(error.cause, depth - 1)
  );
}

const digestOf = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 32);

export function engineDependency(provider: Provider): Dependency {
  const { address, probeSeconds, polled } = provider.probing;
  return {
    kind: "engine",
    key: `${provider.kind}:${digestOf(address)}`,
    probeSeconds,
    polled,
    couldCause: (error) => hasCode(error, "sandbox_unavailable") || (polled && hasCode(error, "computer_lost")),
    probe: (signal) => provider.probe(signal),
  };
}

async function probeStore(store: CheckpointStore, signal: AbortSignal): Promise<void> {
  const key = `${PROBE_FOLDER}/${randomUUID()}`;
  const limit = AbortSignal.timeout(STORE_PROBE_TIMEOUT_MS);
  const bytes = Buffer.alloc(store.probeBytes);
  const trial = store.put(key, bytes, limit).then(
    () => store.delete(key, limit),
    (error: unknown) => store.delete(key, limit).finally(() => Promise.reject(error)),
  );
  try {
    await abortable(abortable(trial, limit), signal);
  } catch (cause) {
    const message = `The store "${store.location}" cannot be written to (${messageOf(cause)}). Check that it is up and has room.`;
    throw new (isTransientStoreError(cause) ? TransientError : TurnholdError)("checkpoint_store_failed", message, {
      cause,
    });
  }
}

/** It holds the store, through which a server reads the sessions of agents that are built for each run. */
export function storeDependency(store: CheckpointStore): Dependency & { store: CheckpointStore } {
  return {
    kind: "store",
    store,
    key: `store:${digestOf(store.location)}`,
    probeSeconds: STORE_PROBE_SECONDS,
    polled: false,
    couldCause: (error) => hasCode(error, "checkpoint_store_failed") && isTransientStoreError(error),
    probe: (signal) => probeStore(store, signal),
  };
}

/** Has a store's calls wait out a short outage: a turn that has been paid for must not be lost at its capture. */
export function retryDuringOutage(store: CheckpointStore, outages: Outages): StoreAccess["retry"] {
  const dependency = storeDependency(store);
  return async (call, signal) => {
    for (let tries = 1; ; tries++) {
      try {
        return await call();
      } catch (error) {
        if (signal.aborted || tries === MAX_STORE_TRIES || !isTransientStoreError(error)) throw error;
        const health = await outages.verify(dependency, signal);
        if (health === "broken" || !(await outages.recovery(dependency, signal))) throw error;
      }
    }
  };
}

/** What a sandboxed agent's runs need. Without a store of its own, its checkpoints are in the database. */
export function dependenciesOf(provider: Provider, store: CheckpointStore | undefined): Dependency[] {
  return [engineDependency(provider), ...(store ? [storeDependency(store)] : [])];
}

async function checkStore(store: CheckpointStore): Promise<void> {
  const limit = AbortSignal.timeout(STORE_CHECK_TIMEOUT_MS);
  await store.check(limit).catch((error: unknown) => {
    if (!limit.aborted) throw error;
    const message = `The store "${store.location}" did not answer within ${STORE_CHECK_TIMEOUT_MS / 1000} s. Check that it is up.`;
    throw new TransientError("checkpoint_store_failed", message);
  });
}

/** A server's start-up check. It throws `CheckFailed` only if outages could explain all that it finds. */
export async function checkDependencies(
  providers: readonly Provider[],
  stores: readonly CheckpointStore[],
  harness?: HarnessKind,
): Promise<void> {
  const failureOf = (dependency: Dependency, check: Promise<void>) =>
    check.then(
      () => [],
      (error: unknown) => [{ dependency, error }],
    );
  const results = await Promise.all([
    ...stores.map((store) => failureOf(storeDependency(store), checkStore(store))),
    ...providers.map((provider) => failureOf(engineDependency(provider), provider.check(undefined, harness))),
  ]);
  const failed = results.flat();
  const lasting = failed.find(({ dependency, error }) => !dependency.couldCause(error));
  if (lasting) throw lasting.error;
  const dependencies = failed.map(({ dependency }) => dependency);
  if (failed[0]) throw new CheckFailed(toFailure(failed[0].error), dependencies);
}
