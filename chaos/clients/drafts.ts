import type { Stage } from "../rig/stage.js";
import type { Balancer } from "./balancer.js";
import { readLog } from "./log.js";
import { Turn } from "./turn.js";

/** What clients do about the turns that failed or were cancelled. */

async function draftOf(balancer: Balancer, { path, session }: Turn): Promise<{ can_continue: boolean } | undefined> {
  const call = { path: `${path}?session_id=${session.id}` };
  return (await balancer.json<{ draft?: { can_continue: boolean } }>(call, 200)).draft ?? undefined;
}

/** Reads the turn's draft, and then leaves, discards, keeps or retries it. Resolves with the run that this makes. */
async function followUp(stage: Stage, balancer: Balancer, turn: Turn): Promise<Turn | undefined> {
  const { history, random } = stage;
  const { runId, session, task } = turn;
  const draft = await draftOf(balancer, turn);
  history.add("draft", { runId, exists: Boolean(draft), canContinue: draft?.can_continue ?? false });
  if (draft) history.add("file", { runId, content: await readLog(balancer, session.id, runId) });

  const how = random.for(`draft ${turn.id}`).pick(["leave", "discard", "keep", "keep", "retry", "retry"] as const);
  const inSession = `/sessions/${session.id}/runs/${runId}`;
  if (how === "discard" && draft) {
    // 404: an earlier try got through.
    await balancer.json({ path: `${inSession}/draft`, method: "DELETE" }, 204, 404);
    history.add("discarded", { runId, remains: Boolean(await draftOf(balancer, turn)) });
  }
  if (how !== "retry" && !(how === "keep" && draft)) return undefined;
  if (draft && !draft.can_continue) {
    await balancer.json({ path: `${how === "keep" ? inSession : turn.path}/${how}`, body: { background: true } }, 409);
    history.add("refused", { runId });
    return undefined;
  }
  const next = new Turn(stage, balancer, session, task, { how, of: turn });
  await next.submit();
  await next.finish();
  return next;
}

/** For turns that have ended, in a session with no other open. Resolves with them and all that followed from them. */
export async function withFollowUps(stage: Stage, balancer: Balancer, turns: Turn[]): Promise<Turn[]> {
  const all = [...turns];
  for (const turn of all) {
    const next = !turn.completed && !turn.id.endsWith("-keep") && (await followUp(stage, balancer, turn));
    if (next) all.push(next);
  }
  return all;
}
