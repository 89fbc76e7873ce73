import { randomUUID } from "node:crypto";
import { expect, onTestFinished, test } from "vitest";
import { HOME_DIR } from "../src/core/layout.js";
import { HARNESSES, sandboxed } from "./support/agents.js";
import { needsPrograms, needsSystemPrograms } from "./support/programs.js";
import { describeEachSandbox, describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const outputsOf = (run) => run.tools.map(({ result }) => result.trim());

const WHEEL = `import zipfile
with zipfile.ZipFile("greet-1-py3-none-any.whl", "w") as wheel:
    wheel.writestr("greet.py", "def main(): print('hello')")
    for name, text in {
        "METADATA": "Metadata-Version: 2.1\\nName: greet\\nVersion: 1",
        "WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any",
        "entry_points.txt": "[console_scripts]\\ngreet = greet:main",
        "RECORD": "",
    }.items(): wheel.writestr("greet-1.dist-info/" + name, text)`;

const NPM_PACKAGE = `echo '{"name": "greet", "version": "1.0.0", "bin": "greet.js"}' > package.json
printf '#!/usr/bin/env node\\nconsole.log("hello")' > greet.js && npm pack --silent > /dev/null`;

async function start(options?) {
  const computer = await localSandbox(options).create({ sessionId: randomUUID() });
  onTestFinished(() => computer.destroy());
  return async (script, stdin?) => {
    const { exitCode, stdout, stderr } = await computer.exec(`set -e; ${script}`, { stdin });
    expect(exitCode, stdout + stderr).toBe(0);
    return stdout;
  };
}

describeLocal("a plain install", () => {
  needsPrograms("npm");
  needsSystemPrograms("pip3");

  test("by pip goes into HOME and onto PATH", async () => {
    const run = await start();
    const output = await run("python3; pip3 install -q --no-index *.whl; command -v greet; greet", WHEEL);
    expect(output).toBe(`${HOME_DIR}/.local/bin/greet\nhello\n`);
  });

  test("by pip in a virtualenv goes into the virtualenv", async () => {
    const run = await start();
    const venv = "python3 -m venv --without-pip --system-site-packages env; . env/bin/activate";
    const output = await run(`python3; ${venv}; python -m pip install -q --no-index *.whl; command -v greet`, WHEEL);
    expect(output).toBe("/workspace/env/bin/greet\n");
  });

  test.for([
    [{}, `${HOME_DIR}/.local`],
    [
      { npm_config_prefix: "/tmp/own", PATH: "/tmp/own/bin:/opt/turnhold/node/bin:/usr/local/bin:/usr/bin:/bin" },
      "/tmp/own",
    ],
  ])("by npm -g, with the env %j, goes into %s and onto PATH", async ([env, prefix]) => {
    const run = await start({ env });
    const output = await run(`${NPM_PACKAGE}; npm install -g --offline --silent ./*.tgz; command -v greet; greet`);
    expect(output).toBe(`${prefix}/bin/greet\nhello\n`);
  });

  // Node 25 and some distributions come without it.
  test("by corepack goes into HOME and onto PATH", async ({ skip }) => {
    const run = await start();
    if (!(await run("command -v corepack || true"))) skip("this Node has no corepack");
    expect(await run("corepack enable; command -v pnpm")).toBe(`${HOME_DIR}/.local/bin/pnpm\n`);
  });
});

describeLocal("the system's Maven", () => {
  needsSystemPrograms("mvn");

  test("runs, asks the egress proxy, and keeps the sandbox's own Java options", ALL_ONLY, async () => {
    const sandbox = localSandbox({ network: { allow: [] }, env: { JAVA_TOOL_OPTIONS: "-Dmirror.port=8443" } });
    const { turn } = await sandboxed("claude", sandbox, { storeEvents: true, eventsToSkip: [] });
    const mirror = `<id>m</id><mirrorOf>*</mirrorOf><url>https://maven.invalid:\${mirror.port}</url>`;
    const settings = `<settings><mirrors><mirror>${mirror}</mirror></mirrors></settings>`;
    const run = await turn(`$ echo '${settings}' > s.xml; mvn -B -q -s s.xml example:plugin:1:goal`);
    const refusals = run.events.filter(({ type }) => type === "EgressRefused");
    expect(refusals, outputsOf(run)[0]).toMatchObject([{ host: "maven.invalid", port: 8443 }]);
  });
});

describeEachSandbox("an agent's shell", (makeSandbox) => {
  needsSystemPrograms("pkill");

  test.for(HARNESSES)(
    "on %s finds what was installed into HOME, as does a login shell",
    onceOn("docker codex", "local claude"),
    async (kind) => {
      const { turn } = await sandboxed(kind, makeSandbox());
      const install = "mkdir -p ~/.local/bin; echo 'echo hello' > ~/.local/bin/greet; chmod +x ~/.local/bin/greet";
      const run = await turn(`$ ${install}; greet; bash -lc greet`);
      expect(outputsOf(run)).toEqual(["hello\nhello"]);
    },
  );

  test.for(HARNESSES)(
    "on %s can end all that is named node, which is only the agent's own server",
    onceOn("local claude"),
    async (kind) => {
      const { turn } = await sandboxed(kind, makeSandbox());
      // The brackets keep the shell that runs the line from matching too.
      const server = `$(echo no)de -e 'fs.writeFileSync("up", ""); setInterval(() => {}, 1e6)' > /dev/null 2>&1 &`;
      const kill = "until [ -e up ]; do sleep 0.05; done; pkill -9 -c -f 'n[o]de'; wait 2> /dev/null";
      const run = await turn(`$ ${server} ${kill}\n$ ps -eww -o user,comm,args | grep 'n[o]de'; echo none`);
      expect([run.attempts, outputsOf(run)]).toEqual([1, [expect.stringMatching(/^1$/m), "none"]]);
    },
  );
});
