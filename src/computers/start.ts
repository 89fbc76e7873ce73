import type { Checkpoint } from "../checkpoint/checkpoint.js";
import type { Checkpoints } from "../checkpoint/checkpoints.js";
import type { Release } from "../core/byte-budget.js";
import { TurnholdError } from "../core/errors.js";
import type { Sql, Transact } from "../db/sql.js";
import { Gateway } from "../gateway/gateway.js";
import type { HelloCall } from "../guest/protocol/messages.js";
import type { HarnessKind } from "../harness/definitions.js";
import { Computer } from "../sandbox/computer.js";
import { computerIdOf, type Provider } from "../sandbox/provider.js";
import { dependenciesOf, engineDependency } from "./dependencies.js";
import type { Maintenance } from "./maintenance.js";
import { type NewComputer, nextGeneration } from "./records.js";
import type { BetweenRuns, SessionComputer } from "./session-computer.js";
import { SMALL_TRANSFER_BYTES, TRANSFER_BYTES } from "./transfer.js";

/** What an agent's computers have in common. */
export interface ComputerKind {
  agentId: string;
  provider: Provider;
  harness: HarnessKind;
  configuration: string;
  checkpoints: Checkpoints;
  betweenRuns: BetweenRuns;
}

export interface StartOrder {
  sessionId: string;
  userId: string | undefined;
  checkpointId: string | undefined;
  hello: HelloCall;
  signal: AbortSignal;
  /** A transaction in which nobody else can give the session a computer. */
  write: Transact;
  /** Writes the computer's row in that, and gives the session's lane. */
  record(tx: Sql, computer: NewComputer): Promise<string>;
  holdForTransfer(bytes: number, signal: AbortSignal): Promise<Release>;
  onProgress?(checkpoint: Checkpoint): ((fraction: number) => void) | undefined;
}

export function conversationElsewhere(sessionId: string, where: string): TurnholdError {
  return new TurnholdError(
    "native_state_missing",
    `The conversation of session "${sessionId}" is ${where}. Continue it there, or use another session id.`,
  );
}

/** Refuses a session whose conversation this harness could not continue. */
async function openCheckpoint(
  kind: ComputerKind,
  order: StartOrder,
  signal: AbortSignal,
): Promise<Checkpoint | undefined> {
  if (!order.checkpointId) return undefined;
  const checkpoint = await kind.checkpoints.open(order.checkpointId, order, signal);
  const { harness = kind.harness } = checkpoint.conversation ?? {};
  if (harness !== kind.harness) throw conversationElsewhere(order.sessionId, `with another harness (${harness})`);
  return checkpoint;
}

/** The cold path: the session's next generation, restored from a checkpoint. */
export async function startComputer(
  maintenance: Maintenance,
  kind: ComputerKind,
  order: StartOrder,
): Promise<SessionComputer> {
  const { agentId, provider, harness, configuration, checkpoints, betweenRuns } = kind;
  const { sessionId, userId, hello, signal } = order;
  const { db, outages } = maintenance;
  const unlessDown = <Result>(work: () => Promise<Result>): Promise<Result> =>
    outages.unlessDown(engineDependency(provider), work);
  const engine = await provider.engine(signal);
  maintenance.watchEngine(engine, provider);
  // A store that cannot be written to must not cost a paid turn.
  await checkpoints.store?.check(signal);

  const { laneId, retired, identity } = await order.write(async (tx) => {
    const { generation, retired } = await nextGeneration(tx, sessionId);
    const identity = { namespace: db.namespace, agentId, sessionId, generation };
    const row = { id: computerIdOf(identity), generation, engine: engine.id, owner: db.replicaId };
    return { laneId: await order.record(tx, row), retired, identity };
  });
  if (retired > 0) maintenance.inBackground(maintenance.sweep(provider));

  const id = computerIdOf(identity);
  let handle: Computer | undefined;
  // Verified while the computer starts. None of it reaches the computer before that is done.
  const givenUp = new AbortController();
  const starting = AbortSignal.any([signal, givenUp.signal]);
  const opening = openCheckpoint(kind, order, starting);
  opening.catch(() => {});
  try {
    handle = await unlessDown(() => Computer.start(provider, identity, starting));
    const { guest } = handle;
    const restore = async (): Promise<Checkpoint | undefined> => {
      const checkpoint = await opening;
      if (!checkpoint) return undefined;
      // Asked first, since a restore reads whole packs ahead.
      const release = await order.holdForTransfer(
        checkpoint.bytes > SMALL_TRANSFER_BYTES ? TRANSFER_BYTES : 0,
        starting,
      );
      await guest
        .restore(checkpoints.read(checkpoint, signal, order.onProgress?.(checkpoint)), signal)
        .finally(release);
      return checkpoint;
    };
    const [{ gatewayPort }, checkpoint] = await unlessDown(() =>
      Promise.all([guest.hello({ ...hello, harness }, signal), restore()]),
    );
    const gateway = new Gateway(gatewayPort);
    guest.onConnection(gateway.accept);
    for (const dependency of dependenciesOf(provider, checkpoints.store)) await outages.noteWorking(dependency);
    return maintenance.access.watch({
      ...{ agentId, sessionId, userId, laneId, generation: identity.generation, handle, guest, provider, engine },
      ...{ gateway, gatewayPort, configuration, checkpoint, hello, betweenRuns, resumed: false },
    });
  } catch (error) {
    givenUp.abort();
    await maintenance.remove(
      { id, laneId },
      provider,
      (signal) => handle?.destroy({ signal }) ?? provider.destroy(id, signal),
    );
    throw error;
  }
}
