import { isIPv6 } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, systemCodeOf, TurnholdError } from "../../core/errors.js";
import type { Sql } from "../../db/sql.js";
import { PeerLink } from "./link.js";
import { askForPort, findPeer, type PeerRecord } from "./records.js";
import { connectToPeer } from "./tls.js";

const GIVE_UP_MS = 5_000;
const CONNECT_MS = 4_000;
const FIRST_WAIT_MS = 5;
const LONGEST_WAIT_MS = 250;

const OPTION =
  "that replica's `peers` option of PostgresDb (TURNHOLD_PEER_HOST, TURNHOLD_PEER_PORT and TURNHOLD_PEER_ADDRESS)";
const NO_PORT = "did not open its peer port when asked. It may be stopping, frozen, or of an earlier release.";

/** The link, or why there is none, as the end of a sentence. */
async function tryToConnect(owner: string, record: PeerRecord, closing: AbortSignal): Promise<PeerLink | string> {
  const address = `${isIPv6(record.host) ? `[${record.host}]` : record.host}:${record.port}`;
  if (record.failure) return `could not open its peer port for ${address} (${record.failure}). Change ${OPTION}.`;
  const givingUp = new AbortController();
  const giveUp = (): void => givingUp.abort();
  const deadline = setTimeout(giveUp, CONNECT_MS);
  closing.addEventListener("abort", giveUp);
  try {
    return new PeerLink(await connectToPeer(owner, record, givingUp.signal));
  } catch (error) {
    const cause = givingUp.signal.aborted ? "no answer" : (systemCodeOf(error) ?? messageOf(error));
    return `cannot be reached at ${address} (${cause}). Let replicas connect to one another there, or set ${OPTION}.`;
  } finally {
    clearTimeout(deadline);
    closing.removeEventListener("abort", giveUp);
  }
}

/**
 * Connects to a replica, having asked it to open its port. Undefined if it has gone. A failure is tried again for a
 * while, since a dead process's port closes before Postgres misses it.
 */
export async function dial(sql: Sql, owner: string, closing: AbortSignal): Promise<PeerLink | undefined> {
  const giveUpAt = performance.now() + GIVE_UP_MS;
  let problem: string | undefined;
  for (let waitMs = FIRST_WAIT_MS; ; waitMs = Math.min(waitMs * 2, LONGEST_WAIT_MS)) {
    const record = await findPeer(sql, owner);
    closing.throwIfAborted();
    if (record === "absent") return undefined;
    // A port that has only now been recorded still gets its try.
    if (performance.now() > giveUpAt && (problem || !record))
      throw new TurnholdError("replica_unreachable", `The replica that has this computer ${problem ?? NO_PORT}`);
    const outcome = record && (await tryToConnect(owner, record, closing));
    if (outcome instanceof PeerLink) return outcome;
    problem = outcome;
    await askForPort(sql, owner);
    await sleep(waitMs);
  }
}
