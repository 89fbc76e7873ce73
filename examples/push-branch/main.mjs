// node main.mjs <repository URL> <session id> <task>
import { execFile } from "node:child_process";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { ClaudeAgent, PostgresDb } from "turnhold";
import { LocalSandbox } from "turnhold/local";

const [repository, sessionId, task] = process.argv.slice(2);
if (!task) throw new Error("Usage: node main.mjs <repository URL> <session id> <task>");

/** The base was checkpointed before anything ran in the sandbox, so its .git is still the host's own. */
async function baseCommit(session) {
  const read = async (name) => (await session.read(`.git/${name}`, { at: "base" }).text()).trim();
  const head = await read("HEAD");
  return head.startsWith("ref: ") ? read(head.slice(5)) : head;
}

/** Safe to repeat: the branch is always the base, and one commit with all that has changed since. */
async function pushBranch({ session, at, run, signal }) {
  const dir = await mkdtemp(join(tmpdir(), "push-branch-"));
  const identity = ["-c", "user.name=turnhold", "-c", "user.email=agent@turnhold.invalid"];
  const git = async (...args) =>
    (await promisify(execFile)("git", [...identity, ...args], { cwd: dir, signal })).stdout.trim();
  try {
    const base = await baseCommit(session);
    await git("clone", "--no-checkout", "--", repository, ".");
    await writeFile(join(dir, "changes.patch"), session.diff({ to: at, signal }));
    // Into the index only: none of the agent's files is written to this host.
    await git("read-tree", base);
    await git("apply", "--cached", "--allow-empty", "changes.patch");
    const commit = await git("commit-tree", await git("write-tree"), "-p", base, "-m", `Run ${run.runId}`);
    await git("push", "--force", "origin", `${commit}:refs/heads/agent/${session.id}`);
    console.log(`Pushed agent/${session.id}`);
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}

const db = new PostgresDb({ url: process.env.DATABASE_URL });
try {
  const coder = new ClaudeAgent({ id: "coder", db, sandbox: new LocalSandbox(), onCommitted: pushBranch });
  const run = await coder.run(task, { sessionId, workspace: { repository } });
  console.log(run.error?.message ?? run.content);
  if (run.status !== "COMPLETED") process.exitCode = 1;
} finally {
  // Waits for the hook.
  await db.close();
}
