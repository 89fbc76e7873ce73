import { TurnholdError } from "../core/errors.js";
import { isFinal } from "../core/run.js";
import { readRunOutline, runNotFound } from "../queue/records.js";
import type { WireRun } from "../wire/run.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { withAgentClient } from "./choose-agent.js";
import { approvalsByDefault } from "./continue.js";
import { withExistingDatabase } from "./database.js";
import { type InputFlags, readInputs } from "./inputs.js";
import { keyboard } from "./keyboard.js";
import { oneTurn } from "./one-turn.js";
import { outcomeOf } from "./outcome.js";
import { resolveTurn } from "./sessions/source.js";
import { showStopped } from "./show-turn.js";
import { noteWaiting, runsOfUnread, SENT } from "./steering.js";
import { complain, note } from "./terminal.js";
import { unless } from "./unless.js";

/** The commands for a run that another process is showing. */

const CURRENT = "current";

/** The session decides which agent a command talks to, so it is found first. */
async function sessionOf(name: string, flags: AgentClientFlags): Promise<string> {
  if (flags.session !== undefined) return flags.session;
  const needsSession = (): TurnholdError =>
    new TurnholdError("invalid_request", `Give --session too, for the run "${name}" to be found.`);
  if (name === CURRENT || /^\d+$/.test(name)) throw needsSession();
  if (flags.url === undefined) {
    const run = await withExistingDatabase(flags, async (db) => readRunOutline(await db.open(), name));
    if (!run) throw runNotFound(name);
    return run.sessionId;
  }
  const client = await (await import("./remote/client.js")).connect(flags);
  // Only an operator may read the queue, which also forgets a run after a while.
  const job = await client.queue.get(name).catch(unless("permission_denied", "run_not_found"));
  if (!job) throw needsSession();
  return job.session_id;
}

async function findRun(agent: AgentClient, name: string, session_id: string): Promise<WireRun> {
  const run =
    name === CURRENT
      ? await agent.findFirst(session_id, ["PENDING", "RUNNING", "PAUSED"])
      : await agent.read({ run_id: await resolveTurn(await agent.session(session_id), name), session_id });
  if (run?.session_id === session_id) return run;
  const which = name === CURRENT ? "run that is still open" : `run ${name}`;
  throw new TurnholdError(
    "run_not_found",
    `Session "${session_id}" has no ${which}. See: turnhold sessions show ${session_id}`,
  );
}

/** Resolves with the exit code, which is that of the new turn if the message came too late. */
export async function steerCommand(
  name: string,
  message: string,
  flags: AgentClientFlags & InputFlags,
): Promise<number> {
  const { files } = await readInputs(flags);
  const session = await sessionOf(name, flags);
  const steer = async (agent: AgentClient) => {
    const run = await findRun(agent, name, session);
    return { ...(await agent.steer(run, message, files)), isPaused: run.status === "PAUSED" };
  };
  const {
    steerId: run_id,
    steered,
    isPaused,
  } = await withAgentClient({ ...flags, session }, steer, { onlyStores: true });
  if (steered) {
    note(isPaused ? "Sent. The run is paused, and reads it once it has been answered." : SENT);
    return 0;
  }
  note(`That run takes no more messages, so yours is run ${run_id}.`);
  return withAgentClient(
    { ...flags, session },
    (agent) => oneTurn(agent, (stop) => agent.follow({ run_id, session_id: session }, stop)),
    { ...approvalsByDefault(flags), warmSeconds: 0, questions: keyboard.interactive },
  );
}

/** Resolves with the exit code: 0 if the run has been stopped, and 1 if it had ended by itself. */
export async function stopCommand(how: "interrupt" | "cancel", name: string, flags: AgentClientFlags): Promise<number> {
  const session = await sessionOf(name, flags);
  return withAgentClient({ ...flags, session, callsModel: false }, async (agent) => {
    const before = await findRun(agent, name, session);
    const cancel = how === "cancel" ? AbortSignal.abort() : new AbortController().signal;
    const run = isFinal(before.status) ? before : await agent.end(before, cancel);
    const end = { outcome: outcomeOf(run), run };
    const isStopped = end.outcome === "CANCELLED" || (how === "interrupt" && end.outcome === "INTERRUPTED");
    if (!isStopped) {
      complain(`Too late: the run had ended as ${end.outcome}.`);
      return 1;
    }
    showStopped(run, agent.rollsBack);
    noteWaiting(await runsOfUnread(agent, end));
    return 0;
  });
}
