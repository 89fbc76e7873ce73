import { execFile } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { build } from "esbuild";
import { expect, test } from "vitest";
import { harnessRig, isRunning } from "../../test/support/harness-rig.js";

const SCRIPT = `
import { ScriptedModel } from "../testing/scripted-model.js";
import { ClaudeHarness } from "./claude/claude-harness.js";
import { CodexHarness } from "./codex/codex-harness.js";

const model = await ScriptedModel.start();
for (const [kind, Harness, baseUrl] of [["claude", ClaudeHarness, model.anthropicUrl], ["codex", CodexHarness, model.openaiUrl]]) {
  const harness = new Harness({ sandboxed: true, cwd: process.cwd(), env: process.env, stateDir: process.env.HOME + "/" + kind });
  const request = { settings: { kind }, access: { secret: { type: "apiKey", value: "made-up" }, baseUrl }, prompt: "hi" };
  const { nativeId } = await harness.turn(request, async () => {}, new AbortController().signal);
  await harness.turn({ ...request, nativeId }, async () => {}, new AbortController().signal);
  console.log(harness.pid);
}`;

test("a bundled script that closes neither its harnesses nor its model exits, and takes them along", async () => {
  const { root, cwd } = await harnessRig("claude");
  const resolveDir = fileURLToPath(new URL(".", import.meta.url));
  const outfile = join(root, "script.mjs");
  const stdin = { contents: SCRIPT, resolveDir };
  const { metafile } = await build({ stdin, outfile, bundle: true, platform: "node", format: "esm", metafile: true });
  // The guest's start would pay for any package in here.
  expect(Object.keys(metafile.inputs).filter((path) => path.includes("node_modules"))).toEqual([]);
  symlinkSync(join(resolveDir, "../../node_modules"), join(root, "node_modules"));

  const env = { PATH: "/usr/bin:/bin", HOME: join(root, "home"), TMPDIR: join(root, "tmp") };
  const { stdout } = await promisify(execFile)(process.execPath, [outfile], { cwd, env, timeout: 100_000 });
  const pids = stdout.trim().split("\n").map(Number);
  expect(pids.filter(Number.isInteger)).toHaveLength(2);
  await expect.poll(() => pids.filter(isRunning), { timeout: 30_000 }).toEqual([]);
});
