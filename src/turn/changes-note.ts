import type { ChangedFile } from "../core/history.js";
import { changesSinceTurn, type OutsideChange } from "../sessions/since-turn.js";
import type { SandboxTurn } from "./sandboxed-agent.js";
import { quoted, turnNote } from "./turn-note.js";

const MAX_RUNS = 100;
const MAX_FILES = 50;
const MAX_SERVICES = 32;
const MAX_CHARACTERS = 300;

type Change = ChangedFile["change"];

const short = (text: string): string =>
  quoted(text.length > MAX_CHARACTERS ? `${text.slice(0, MAX_CHARACTERS)}…` : text);

/** What the runs add up to for each file, the latest last. One that came and went is left out. */
function netChanges(runs: OutsideChange[]): [string, Change][] {
  const net = new Map<string, Change>();
  for (const { path, change } of runs.flatMap(({ files }) => files ?? [])) {
    const before = net.get(path);
    net.delete(path);
    if (before === "added" && change === "deleted") continue;
    if (before === "added") net.set(path, before);
    else net.set(path, before && change === "added" ? "modified" : change);
  }
  return [...net];
}

function fileLines(runs: OutsideChange[]): string[] {
  const net = netChanges(runs);
  const isCut = ({ files, count }: OutsideChange): boolean => !files || files.length < (count ?? 0);
  const isPartial = net.length > MAX_FILES || runs.length === MAX_RUNS || runs.some(isCut);
  if (net.length === 0 && !isPartial) return [];
  return [
    "Files in the workspace were changed outside this conversation, by people or by services. Read one again before you edit it, and keep those changes unless you are asked not to.",
    ...net
      .slice(-MAX_FILES)
      .map(([path, change]) => `- ${change === "ignored" ? "now ignored by git" : change}: ${short(path)}`),
    ...(isPartial ? ["Other files may have changed too."] : []),
  ];
}

function serviceLines(runs: OutsideChange[]): string[] {
  const latest = new Map(
    runs.flatMap(({ operation }) => (operation?.kind === "service" ? [[operation.name, operation.service]] : [])),
  );
  return [...latest].slice(-MAX_SERVICES).map(([name, service]) => {
    if (!service) return `A person has removed the service ${quoted(name)}.`;
    const port = service.port === undefined ? "" : ` on port ${service.port}`;
    return `A person has declared the service ${quoted(name)}${port}, with the command ${short(service.command)}.`;
  });
}

/** Tells the model of the edits, commands, uploads and services since its last turn. */
export async function changesNote({ attempt, computer }: SandboxTurn): Promise<string | undefined> {
  const { db, claim, savepoint } = attempt;
  // A savepoint has the note already. A draft that is retried may be older than an edit.
  const isRetry = claim.request.draftOf !== undefined && claim.attempt === 1;
  if (!claim.checkpointId || (savepoint && !isRetry) || computer.lastTurnId === claim.checkpointId) return undefined;
  const runs = await changesSinceTurn(db, claim.sessionId, claim.checkpointId, MAX_RUNS);
  const lines = [...fileLines(runs), ...serviceLines(runs)];
  return lines.length > 0 ? turnNote(lines) : undefined;
}
