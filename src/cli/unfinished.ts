import type { RunRef } from "../client/types.js";
import { TurnholdError } from "../core/errors.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { retryLine, sessionsLine } from "./command-lines.js";
import type { SessionHandle } from "./sessions/source.js";
import type { ShownRun } from "./show-to-end.js";
import { changeLine, SHOWN_FILES } from "./show-turn.js";
import { complain, note } from "./terminal.js";

/** What is left of a turn that did not finish, and that the user can still decide about. */
export type UnfinishedWork = { run: RunRef; session: SessionHandle } & (
  | { kind: "draft"; canContinue: boolean }
  /** It has been committed. A rewind to `before` discards it. */
  | { kind: "interrupted"; before: string }
);

async function showDraft(agent: AgentClient, run: RunRef): Promise<UnfinishedWork | undefined> {
  const { draft } = await agent.read(run);
  if (!draft) return undefined;
  note(`Its work is saved as a draft until ${draft.expires_at.slice(0, 10)}.`);
  const session = await agent.session(run.session_id);
  const listing = async (): Promise<void> => {
    let shown = 0;
    for await (const file of session.changes({ runId: run.run_id })) {
      if (shown++ === SHOWN_FILES) return note("… and more");
      note(changeLine(file));
    }
    if (shown === 0) note("It has the conversation so far, and no changed file.");
  };
  await listing().catch(explain("list its files"));
  return { kind: "draft", run, session, canContinue: draft.can_continue };
}

async function findInterrupted(agent: AgentClient, run: RunRef): Promise<UnfinishedWork | undefined> {
  const session = await agent.session(run.session_id);
  const kept = await session.checkpoints();
  const own = kept.find(({ run_id }) => run_id === run.run_id);
  // A rewind would undo a later turn too.
  if (!own?.current) return undefined;
  if (own.parent_id === undefined) return { kind: "interrupted", run, session, before: "start" };
  if (kept.some(({ checkpoint_id }) => checkpoint_id === own.parent_id))
    return { kind: "interrupted", run, session, before: own.parent_id };
  note("It cannot be discarded, because the checkpoint before it is no longer kept.");
  return undefined;
}

/** The turn's own end is what the command reports. A token may be for running alone, and the server may have gone. */
export const explain =
  (what: string) =>
  (error: unknown): undefined => {
    if (!(error instanceof TurnholdError)) throw error;
    complain(`Could not ${what}. ${error.message}`);
  };

/** Finds what a turn has left unfinished, and lists a draft's changed files. */
export async function showUnfinished(agent: AgentClient, end: ShownRun): Promise<UnfinishedWork | undefined> {
  const { outcome, run } = end;
  if (!run) return undefined;
  if (outcome === "INTERRUPTED") return findInterrupted(agent, run).catch(explain("find the turn before it"));
  if (outcome === "ERROR" || outcome === "CANCELLED") return showDraft(agent, run).catch(explain("look for a draft"));
  return undefined;
}

/** Prints the command for each thing that can be done with it. */
export function noteCommands(work: UnfinishedWork, flags: AgentClientFlags): void {
  const { session_id, run_id } = work.run;
  const line = (command: string, ...words: string[]): string => sessionsLine([command, session_id, ...words], flags);
  if (work.kind === "interrupted") {
    note(`To discard it: ${line("rewind", work.before)}`);
    return;
  }
  note(`See:      ${line("diff", run_id)}`);
  if (work.canContinue) {
    note(`Continue: ${retryLine(work.run, flags)}`);
    note(`Keep:     ${line("keep", run_id)}`);
  } else note(`Fork:     ${line("fork", "--at", run_id)}`);
  note(`Discard:  ${line("discard", run_id)}`);
}
