import { mkdir, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { UPLOADS_PATH } from "../../core/layout.js";
import { HARNESSES } from "../../harness/definitions.js";
import type { Attempt } from "../../queue/attempt.js";
import type { Turn, TurnAnswer } from "../../turn/external-turn.js";
import { harnessRequest } from "../../turn/harness.js";
import type { HarnessSetup } from "../../turn/sandboxed-agent.js";
import { ToolApprovals } from "../../turn/tool-approvals.js";
import { resolveAccess } from "./credentials.js";
import type { HarnessOptions } from "./options.js";

/** One turn of a harness without a sandbox, in a process of its own. */
export async function runHarnessOnHost(
  turn: Turn,
  attempt: Attempt,
  setup: HarnessSetup,
  { common, native }: HarnessOptions<unknown, object>,
): Promise<TurnAnswer> {
  const definition = HARNESSES[setup.settings.kind];
  const cwd = resolve(common.cwd ?? ".");
  // With no key of the agent's own, the harness finds the operator's key or login as it would in a terminal.
  const access = await resolveAccess(definition, common, attempt.context, {});
  const request = { ...harnessRequest(attempt, setup), access, nativeId: turn.nativeId, providerTools: true };
  // Without a checkpoint to come back to, any harness waits for an approval alive.
  const approvals = new ToolApprovals(attempt, setup, { defers: false });
  const harness = await definition.adapter({ sandboxed: false, cwd, env: { ...process.env, ...common.env } }, native);
  try {
    return await withUploads(turn, { cwd, keep: common.keepUploads }, (attachments) =>
      harness.turn({ ...request, attachments }, turn.emit, turn.signal, approvals),
    );
  } finally {
    await harness.close();
  }
}

/** Puts a turn's attachments below the folder that a harness on the host works in, while `work` runs or for good. */
async function withUploads<Result>(
  { runId, attachments }: Turn,
  { cwd, keep }: { cwd: string; keep: boolean },
  work: (paths: string[]) => Promise<Result>,
): Promise<Result> {
  if (attachments.length === 0) return work([]);
  const dir = join(cwd, UPLOADS_PATH, runId);
  try {
    await mkdir(dir, { recursive: true, mode: 0o700 });
    await writeFile(join(dir, "..", ".gitignore"), "*\n");
    for (const { name, content } of attachments) await writeFile(join(dir, name), content);
    return await work(attachments.map(({ name }) => join(dir, name)));
  } finally {
    if (!keep) await rm(dir, { recursive: true, force: true });
  }
}
