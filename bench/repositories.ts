// A new session from a prepared environment against one that sets up by itself, and what push and sync take.
import { randomUUID } from "node:crypto";
import { appendFileSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import type { Run } from "turnhold";
import { INPUTS, run } from "./inputs.js";
import { interleaved, timed } from "./measure.js";
import type { Setting } from "./parts.js";
import { bound, compare, shown } from "./report.js";
import { SHELL_CALL, Stage } from "./stage.js";

const git = (cwd: string, ...args: string[]): Promise<unknown> =>
  run("git", ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "gc.auto=0", ...args], { cwd });

const timedRun = (work: () => Promise<Run>): Promise<number> =>
  timed(async () => {
    const { error } = await work();
    if (error) throw new Error(error.message);
  });

/** `fill` writes the files. Gives a repository whose branch `other` has one commit more. */
async function makeRepository(dir: string, fill: () => Promise<unknown>): Promise<void> {
  mkdirSync(dir);
  await fill();
  writeFileSync(join(dir, "NOTES"), "first\n");
  writeFileSync(join(dir, ".gitignore"), "/installed\n");
  await git(dir, "init", "-qb", "main");
  await git(dir, "add", "-A");
  await git(dir, "commit", "-qm", "First");
  await git(dir, "repack", "-adq");
  await git(dir, "checkout", "-qb", "other");
  await addCommit(dir);
}

async function addCommit(dir: string): Promise<void> {
  await git(dir, "checkout", "-q", "other");
  appendFileSync(join(dir, "NOTES"), "more\n");
  await git(dir, "commit", "-qam", "More");
  await git(dir, "checkout", "-q", "main");
}

async function benchRepository(stage: Stage, dir: string, name: string, rounds: number): Promise<void> {
  const { agent } = stage.session("claude");
  // It stands for an install that has nothing to download, which is the least that a cache can save.
  const workspace = { repository: pathToFileURL(dir).href, setup: "cp -r src installed" };
  await agent.prepare(workspace);
  const first = async (more: object): Promise<number> => {
    const sessionId = randomUUID();
    const ms = await timedRun(() => agent.run(SHELL_CALL, { sessionId, workspace: { ...workspace, ...more } }));
    await agent.deleteSessions({ sessionId });
    return ms;
  };
  const { plain, cached, moved } = await interleaved(
    { rounds, restMs: 200 },
    {
      plain: () => first({}),
      cached: () => first({ cache: true }),
      moved: () => first({ cache: true, ref: "other", refresh: "true" }),
    },
  );
  compare(`First turn from an environment, ${name}`, cached, ["no cache", plain], { atMost: 1 });
  compare(`The same at another commit, ${name}`, moved, ["no cache", plain], { atMost: 1 });

  const session = agent.session(randomUUID());
  const turn = (): Promise<Run> =>
    agent.run(SHELL_CALL, { sessionId: session.id, workspace: { ...workspace, cache: true } });
  const { push, sync } = await interleaved(
    { rounds, restMs: 200 },
    {
      push: () => turn().then(() => timedRun(() => session.push({ branch: "bot" }))),
      sync: () => addCommit(dir).then(() => timedRun(() => session.sync({ ref: "other" }))),
    },
  );
  bound(`push() of one file, ${name}`, push.median, "ms", 2000, [shown(push)]);
  bound(`sync() of one commit, ${name}`, sync.median, "ms", 3000, [shown(sync)]);
  await agent.deleteSessions({ sessionId: session.id });
}

export default async function (setting: Setting): Promise<void> {
  const [small, large] = [join(setting.scratchDir, "small"), join(setting.scratchDir, "large")];
  const packages = join(await INPUTS.largeWorkspace(), "node_modules");
  await makeRepository(small, () => run("cp", ["-r", join(packages, "tslib"), join(small, "src")]));
  await makeRepository(large, () => run("cp", ["-r", packages, join(large, "src")]));
  const stage = await Stage.start(setting);
  try {
    await benchRepository(stage, small, "small", setting.rounds);
    await benchRepository(stage, large, "100,000 files", Math.ceil(setting.rounds / 5));
  } finally {
    await stage.close();
  }
}
