import { execFile } from "node:child_process";
import { chmodSync, readdirSync, readFileSync } from "node:fs";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { scratchDir } from "./support/agents.js";
import { newDatabaseUrl } from "./support/database.js";
import { asRoot } from "./support/node-program.js";
import { needsSystemPrograms } from "./support/programs.js";
import { describeLocal } from "./support/sandboxes.js";
import { onceOn } from "./support/tiers.js";

const EXAMPLES = ["examples/custom-provider", "examples/custom-store"];

test.each(EXAMPLES)("%s imports only public names, Node and the examples", (dir) => {
  const sources = readdirSync(dir).filter((name) => name.endsWith(".mjs"));
  const imports = sources.flatMap((name) => readFileSync(`${dir}/${name}`, "utf8").match(/(?<=from ")[^"]+/g));
  expect(imports).toContain("turnhold");
  const allowed = /^(turnhold|turnhold\/testing|node:.+|(\.|\.\.\/custom-provider)\/[\w-]+\.mjs)$/;
  expect(imports.filter((name) => !allowed.test(name))).toEqual([]);
});

/** Under root the example's computers run as nobody, who must reach the package even if it is checked out in /root. */
function runExample(file, more = {}) {
  const options = { env: { PATH: process.env.PATH, HOME: scratchDir(), ...more }, timeout: 100_000 };
  if (!asRoot) return promisify(execFile)(process.execPath, [file], options);
  const open = scratchDir();
  chmodSync(open, 0o755);
  const script = 'mount --rbind . "$0" && cd "$0" && exec "$@"';
  return promisify(execFile)("unshare", ["--mount", "sh", "-c", script, open, process.execPath, file], options);
}

describeLocal("on bubblewrap", () => {
  needsSystemPrograms("bwrap");

  test.each(EXAMPLES)("%s passes its contract under node:test", async (dir) => {
    expect((await runExample(`${dir}/contract.mjs`)).stdout).toMatch(/ pass [1-9]\d*\n. fail 0\n/);
  });

  test.each(EXAMPLES)("%s carries cold and warm turns, as its README shows", onceOn("store"), async (dir) => {
    const [stdout] = /^.*cold: one\n[^`]+/m.exec(readFileSync(`${dir}/README.md`, "utf8"));
    const printed = await runExample(`${dir}/main.mjs`, { DATABASE_URL: await newDatabaseUrl() });
    expect(printed).toEqual({ stdout, stderr: "" });
  });
});
