import { randomInt } from "node:crypto";
import { abortable } from "../../core/abort.js";
import { type Client, disconnect } from "./connect.js";
import { cannotConnect, unavailable } from "./failure.js";

const QUESTIONS = 32;
const ANSWER_MS = 10_000;

async function backendOf(client: Client): Promise<number> {
  const timeout = AbortSignal.timeout(ANSWER_MS);
  try {
    return (await abortable(client.query("SELECT pg_backend_pid() AS pid"), timeout)).rows[0].pid;
  } catch (error) {
    if (!timeout.aborted) throw unavailable(error);
    throw cannotConnect(
      `The database took a connection but did not answer on it in ${ANSWER_MS / 1000} s. ` +
        "Behind a pooler, check that it reaches Postgres and has room for poolSize + 1 connections.",
    );
  }
}

/**
 * Whether a pooler lends this connection's Postgres session to other clients between transactions. It only reads.
 *
 * Postgres tells a client its process id at login, and a pooler has to make one up. Behind a pooler, two clients ask
 * for their process in random order. In session mode each always gets its own. In transaction mode the pooler's choice
 * does not depend on who asks, so whatever its policy and load, the odds that it looks the same are one in 2^32.
 */
export async function sharesSessions(client: Client, connectAnother: () => Promise<Client>): Promise<boolean> {
  const own = await backendOf(client);
  if (own === client.processID) return false;
  const other = await connectAnother();
  try {
    const others = await backendOf(other);
    if (others === own) return true;
    for (let asked = 0; asked < QUESTIONS; asked++) {
      const [asker, expected] = randomInt(2) === 0 ? [client, own] : [other, others];
      if ((await backendOf(asker)) !== expected) return true;
    }
    return false;
  } finally {
    await disconnect(other);
  }
}
