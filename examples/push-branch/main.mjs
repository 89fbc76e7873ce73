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
  if (!head.startsWith("ref: ")) return head;
  // An empty repository's branch has no commit.
  return read(head.slice(5)).catch((error) => (error.code === "file_not_found" ? undefined : Promise.reject(error)));
}

/** Adds one commit to the branch, with what has changed since the last that it pushed. So it is safe to repeat. */
async function pushBranch({ kind, session, at, run, signal }) {
  // An upload or a rewind may stand on unfinished work too. Whatever is passed over here is in the next push.
  if (kind !== "turn" || run.stopReason) return;
  const dir = await mkdtemp(join(tmpdir(), "push-branch-"));
  const identity = ["-c", "user.name=turnhold", "-c", "user.email=agent@turnhold.invalid"];
  const git = async (...args) =>
    (await promisify(execFile)("git", [...identity, ...args], { cwd: dir, signal })).stdout.trim();
  const tipOf = (branch) => git("for-each-ref", "--format=%(objectname)", `refs/remotes/origin/${branch}`);

  /** The tree of `commit` with the session's changes between two checkpoints. Undefined if they conflict with it. */
  async function treeWith(commit, from, to) {
    await writeFile(join(dir, "changes.patch"), session.diff({ from, to, signal }));
    // Into the index only: none of the agent's files is written to this host.
    await git("read-tree", commit || "--empty");
    const applied = git("apply", "--cached", "--3way", "--allow-empty", "changes.patch");
    return applied.then(
      () => git("write-tree"),
      (error) => (error.code === 1 ? undefined : Promise.reject(error)),
    );
  }

  /** Never by force. If someone has pushed meanwhile this throws, and the hook is called again. */
  async function push(branch, parent, tree) {
    const message = `Run ${run.runId}\n\nCheckpoint: ${at}`;
    const commit = await git("commit-tree", tree, ...(parent ? ["-p", parent] : []), "-m", message);
    await git("push", "origin", `${commit}:refs/heads/${branch}`);
    console.log(`Pushed ${branch}`);
  }

  try {
    await git("clone", "--no-checkout", "--", repository, ".");
    const [branch, base] = [`agent/${session.id}`, await baseCommit(session)];
    const whole = await treeWith(base, "base", at);
    if (!whole) {
      // Not thrown: no repeat of this call could mend it, and later calls wait behind it.
      console.error("Nothing was pushed: the session changed a file that git converts on checkout, as with eol=crlf.");
      process.exitCode = 1;
      return;
    }
    const tip = await tipOf(branch);
    if (!tip) return await push(branch, base, whole);

    const log = await git("log", "--format=%(trailers:key=Checkpoint,valueonly)", tip, ...(base ? [`^${base}`] : []));
    const kept = ["base", ...(await session.checkpoints()).map(({ checkpointId }) => checkpointId)];
    const pushed = log.split("\n").find(Boolean) ?? "base";
    // A three-way merge needs the files as they were then, which this puts into the clone.
    const tree = kept.includes(pushed) && (await treeWith(base, "base", pushed)) && (await treeWith(tip, pushed, at));
    if (tree === (await git("rev-parse", `${tip}^{tree}`))) return;
    if (tree) return await push(branch, tip, tree);

    const aside = `${branch}-${run.runId}`;
    console.log(`The session's changes conflict with commits on ${branch}. Merge ${aside} into it.`);
    if (!(await tipOf(aside))) await push(aside, base, whole);
  } finally {
    await rm(dir, { recursive: true, force: true });
  }
}

const db = new PostgresDb({ url: process.env.DATABASE_URL });
try {
  const coder = new ClaudeAgent({ id: "coder", db, sandbox: new LocalSandbox(), onCommitted: pushBranch });
  let runId;
  for await (const event of coder.stream(task, { sessionId, workspace: { repository } })) {
    if (!runId) process.on("SIGINT", () => coder.interrupt(runId).catch(console.error));
    runId = event.runId;
  }
  const run = await coder.getRun(runId);
  console.log(
    run.stopReason
      ? "Interrupted. The next turn that finishes pushes this work too."
      : (run.error?.message ?? run.content),
  );
  if (run.status !== "COMPLETED" || run.stopReason) process.exitCode = 1;
} finally {
  // Waits for the hook.
  await db.close();
}
