import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { nodeProgram, plainUid } from "../../../test/support/node-program.js";
import { HARNESSES } from "../../harness/definitions.js";

// Bundled away from node_modules, it is like an installed copy: it finds no harness beside itself.
const start = nodeProgram(
  import.meta.dirname,
  `
  import { ensure } from "./ensure.js";
  await ensure(...JSON.parse(process.argv[2])).catch(({ code, message }) => {
    console.error(code, message);
    process.exitCode = 1;
  });`,
);

const { name, version } = HARNESSES.codex.package;
const INSTALLERS = {
  micromamba: `mkdir -p "$4/bin" && touch "$4/bin/bwrap"`,
  npm: `for each in ${name} ${name}-${process.platform}-${process.arch}; do
    mkdir -p "$3/node_modules/$each" && echo '{"version":"${version}"}' > "$3/node_modules/$each/package.json"
  done`,
};

/** A user without root, whose PATH holds only stand-ins for the installers. */
function plainUser(installers = INSTALLERS) {
  const home = mkdtempSync(join(tmpdir(), "turnhold-user-"));
  onTestFinished(() => rmSync(home, { recursive: true }));
  chmodSync(home, 0o777);
  mkdirSync(join(home, "bin"));
  for (const [program, body] of Object.entries(installers)) {
    const script = `#!/bin/sh\nPATH=/usr/bin:/bin\necho "${program} $1$OPENAI_API_KEY" | tee -a "$HOME/calls"\n${body}`;
    writeFileSync(join(home, "bin", program), script, { mode: 0o755 });
  }
  const ensure = (needs, { yes, env, through } = {}) =>
    start([JSON.stringify([needs, { yes }])], {
      uid: plainUid,
      env: { HOME: home, PATH: join(home, "bin"), OPENAI_API_KEY: "made-up", ...env },
      through,
    });
  const calls = () => (existsSync(join(home, "calls")) ? readFileSync(join(home, "calls"), "utf8") : "");
  return { ensure, calls, cache: join(home, ".cache", "turnhold") };
}

test.for([undefined, "false"])("with no terminal and CI=%s it prints the command and installs nothing", async (CI) => {
  const user = plainUser();
  const { code, stdout, stderr } = await user.ensure(["codex"], { env: { CI } }).ended;
  expect([code, stdout, user.calls()]).toEqual([1, "", ""]);
  expect(stderr).toMatch(/^dependency_missing .* Run:\n {2}npm install --prefix /);
});

test("two installs at once leave one whole harness, and then there is nothing to do or say", async () => {
  const user = plainUser();
  const runs = [user.ensure(["codex"], { yes: true }), user.ensure(["codex"], { env: { CI: "true" } })];
  for (const run of runs) expect(await run.ended).toMatchObject({ code: 0, stdout: "" });
  expect(user.calls()).toMatch(/^(npm install\n){1,2}$/);
  expect(readdirSync(join(user.cache, "harnesses"))).toEqual([`codex-${version}`]);
  expect(await user.ensure(["codex"]).ended).toMatchObject({ code: 0, stdout: "", stderr: "" });
});

test.for([
  ["fails", `${INSTALLERS.npm}; exit 7`, "failed (exit code 7)"],
  ["leaves out the binaries", "true", "still cannot find"],
])("an installer that %s is not taken at its word", async ([, npm, complaint]) => {
  const user = plainUser({ npm });
  const failure = { code: 1, stderr: expect.stringContaining(complaint) };
  expect(await user.ensure(["codex"], { yes: true }).ended).toMatchObject(failure);
  expect(await user.ensure(["codex"]).ended).toMatchObject({ code: 1 });
});

describe.skipIf(process.platform !== "linux")("on a Linux terminal", () => {
  const through = (command) => ["/usr/bin/script", "-qec", command.map((word) => `'${word}'`).join(" "), "/dev/null"];

  test.for([
    ["y\n", 0, "micromamba create\nnpm install\n"],
    ["no\n", 1, ""],
    ["\x04", 1, ""],
  ])("it asks once, and does as the answer %j says", async ([answer, code, calls]) => {
    const user = plainUser();
    const run = user.ensure(["bubblewrap", "codex"], { through });
    await vi.waitFor(() => expect(run.output.stdout).toContain("Install now? [Y/n]"), { timeout: 60_000 });
    expect(user.calls()).toBe("");
    run.child.stdin.write(answer);
    expect([(await run.ended).code, user.calls()]).toEqual([code, calls]);
  });
});
