import { hasCode, TurnholdError } from "../core/errors.js";
import type { WireRun } from "../wire/run.js";
import type { AgentClient, AgentClientFlags, GitRequest } from "./agent-client.js";
import { withAgentClient } from "./choose-agent.js";
import { sessionsLine } from "./command-lines.js";
import { cancellable } from "./interrupt.js";
import { EXIT_CODES, EXIT_CONFLICTS } from "./outcome.js";
import { complain, count, note, oneLine, print, printJson, shortCommit } from "./terminal.js";

/** How a sync is typed: at the shell, or in a chat. */
type SyncLine = (flag: string) => string;

function showConflicts({ status, sync }: WireRun, syncLine: SyncLine): void {
  const { ref = "", conflicts = [] } = sync ?? {};
  const files = count(conflicts.length, "file");
  if (status === "COMPLETED") note("Their conflict markers are in the workspace. Ask the agent to resolve them.");
  else complain(`merge_conflict: ${ref} conflicts with the session's work in ${files}. Nothing has changed.`);
  for (const path of conflicts) print(`U\t${oneLine(path)}`);
  if (status !== "COMPLETED") note(`To leave them for the next turn: ${syncLine("--keep-conflicts")}`);
}

function showGitRun(run: WireRun, syncLine: SyncLine): void {
  const { status, push, sync, error_type, content, changed_file_count: changed = 0, metadata } = run;
  for (const warning of Array.isArray(metadata.warnings) ? metadata.warnings : []) complain(`Warning: ${warning}`);
  if (status === "CANCELLED") note("Cancelled.");
  if (push?.changed) print(`Pushed ${shortCommit(push.commit)} to ${push.branch}.`);
  else if (push) print(`${push.branch} is already at ${shortCommit(push.commit)}.`);
  if (sync && status === "COMPLETED") {
    const left = sync.conflicts.length > 0 ? `, with conflicts in ${sync.conflicts.length}` : "";
    print(`Synced with ${sync.ref} at ${shortCommit(sync.commit)}, which changed ${count(changed, "file")}${left}.`);
  }
  if (sync?.conflicts.length) showConflicts(run, syncLine);
  else if (error_type) complain(`${error_type}: ${content}`);
}

const refOf = (request: GitRequest): string[] => (request.kind === "sync" && request.ref ? [request.ref] : []);

/** The library's remedy names its own option. */
function explainNoRepository(error: unknown): never {
  if (!hasCode(error, "invalid_request") || !error.message.includes("did not start from a repository")) throw error;
  const message =
    "The session began from files, so it has no repository to push to or sync with. Take its work with turnhold sessions diff, or begin another with --repo <URL> or --repo <folder> --ref HEAD. While a server is running, add --cache or --url too.";
  throw new TurnholdError(error.code, message, { cause: error });
}

const perform = (agent: AgentClient, sessionId: string, request: GitRequest): Promise<WireRun> =>
  cancellable((signal) => agent.git(sessionId, request, signal)).catch(explainNoRepository);

/** `turnhold sessions push` and `sync`. Resolves with the exit code. */
export function gitCommand(
  session: string,
  request: GitRequest,
  { json, ...flags }: AgentClientFlags & { json?: boolean },
): Promise<number> {
  const work = async (agent: AgentClient): Promise<number> => {
    const run = await perform(agent, session, request);
    if (json) printJson(run);
    else
      showGitRun(run, (flag) =>
        sessionsLine(["sync", session, ...refOf(request), flag], flags, ["sandbox", "image", "gitIdentity"]),
      );
    return run.sync?.conflicts.length ? EXIT_CONFLICTS : EXIT_CODES[run.status];
  };
  return withAgentClient({ ...flags, session }, work, { warmSeconds: 0, callsModel: false });
}

/** `/push` and `/sync`. The chat goes on after any refusal. */
export async function gitInChat(agent: AgentClient, sessionId: string, request: GitRequest): Promise<void> {
  try {
    showGitRun(await perform(agent, sessionId, request), (flag) => ["/sync", ...refOf(request), flag].join(" "));
  } catch (error) {
    if (error instanceof TurnholdError) complain(error.message);
    else if (!(error instanceof DOMException)) throw error;
  }
}
