import { setTimeout as sleep } from "node:timers/promises";
import { TurnholdError, warn } from "../../core/errors.js";
import { deleteSessions } from "../../sessions/delete.js";
import type { DatabaseFlags } from "../database.js";
import { interruptible } from "../interrupt.js";
import { note, print } from "../terminal.js";
import { withSession } from "./open.js";
import { printRewound } from "./print.js";

const POLL_MS = 250;
const COLLECT_TIMEOUT_MS = 30_000;

export function forkCommand(
  id: string,
  forkId: string | undefined,
  flags: DatabaseFlags & { at: string },
): Promise<void> {
  return withSession(id, flags, async ({ session, turn }) => {
    print((await session.fork({ at: await turn(flags.at), sessionId: forkId })).id);
  });
}

export function rewindCommand(id: string, to: string, flags: DatabaseFlags): Promise<void> {
  return withSession(id, flags, ({ session, runner, turn }) =>
    interruptible(async (signal) => {
      const queue = await runner.db.queue();
      let run = await session.queueRewind(await turn(to), {}, false);
      if (run.waitingOn) note(`Waiting for run ${run.waitingOn}, which is ahead in this session. Ctrl-C cancels.`);
      // Attending a run also takes up those that were abandoned ahead of it, and this process cannot run a turn.
      while (run.waitingOn && !signal.aborted) {
        await sleep(POLL_MS);
        run = await queue.read(run.runId);
      }
      if (signal.aborted) await queue.requestCancel(run.runId);
      run = await queue.attend(run, runner, { owned: true, cancelOn: signal }).finished;
      if (run.error) throw new TurnholdError(run.error.code, run.error.message);
      if (run.status !== "COMPLETED") throw new DOMException("The rewind was cancelled.", "AbortError");
      printRewound(id, to, run.changedFileCount);
    }),
  );
}

export function deleteCommand(id: string, flags: DatabaseFlags): Promise<void> {
  return withSession(id, flags, async ({ db, checkpoints }) => {
    await deleteSessions(db, { sessionIds: [id] });
    await checkpoints
      .collect(AbortSignal.timeout(COLLECT_TIMEOUT_MS))
      .catch((error: unknown) => warn("Could not yet free the session's packs", error));
    print(`Deleted ${id}.`);
  });
}
