import { chmodSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { filesUnder, harnessRig, mcpCall, mcpServers, replies } from "../../../test/support/harness-rig.js";
import { ALL_ONLY, onceOn } from "../../../test/support/tiers.js";
import { requireHarness } from "../installation.js";
import { CODEX_PACKAGE } from "./package.js";

const PATCH = "*** Begin Patch\n*** Add File: patched\n+text\n*** End Patch";
const PATCHES = [
  { tool: "exec", args: `await tools.apply_patch(${JSON.stringify(PATCH)})` },
  { shell: `apply_patch <<'END'\n${PATCH}\nEND` },
];
const SHOUT = mcpCall("codex", "loud", "shout", { text: "hi" });
const REFUSED = expect.stringContaining("while you plan");
const PLANNING = { readOnly: true, withoutFilePrograms: true, settings: { instructions: "Only plan." } };

test.for(["on the host", "in a computer"])(
  "a plan %s only reads, and the next turn is free",
  onceOn("in a computer"),
  async (where) => {
    const go = [];
    const rig = await harnessRig("codex", {
      sandboxed: where === "in a computer",
      script: replies({ go }),
      settings: { mcpServers, sandboxMode: "full-access" },
      host: { turnOptions: { sandboxPolicy: { type: "dangerFullAccess" } } },
    });
    rig.writeAll({ "work/a.txt": "text" });
    for (const dir of ["state", "home/.codex"]) {
      rig.writeAll({ [`${dir}/rules/a.rules`]: 'prefix_rule(pattern=["touch"], decision="allow")' });
    }
    go.push(
      { shell: "cat a.txt" },
      { shell: "touch allowed-by-a-rule" },
      { shell: `echo > /dev/tcp/127.0.0.1/${new URL(rig.baseUrl).port}` },
      {
        tool: "exec_command",
        args: { cmd: "mkdir out", sandbox_permissions: "require_escalated", justification: "Test" },
      },
      ...PATCHES,
      SHOUT,
    );
    await rig.turn("go", PLANNING);
    expect(rig.requests.at(-1).toolResults).toEqual([
      "text",
      ...[/Read-only file system/, /not permitted/, /approval policy/].map((text) => expect.stringMatching(text)),
      ...Array(3).fill(REFUSED),
    ]);
    expect(readdirSync(rig.cwd)).toEqual(["a.txt"]);

    await rig.turn("$ mkdir made");
    expect(readdirSync(rig.cwd)).toEqual(["a.txt", "made"]);
    expect(rig.requests[0].raw).toMatch(/Only plan\..*no longer apply/);
    await rig.turn("/compact");
    await rig.turn("later");
    expect(rig.requests[0].raw).not.toContain("Only plan.");
  },
);

test("a plan's subagent only reads, and a project that the user trusts starts no program", ALL_ONLY, async () => {
  const go = [
    { tool: "spawn_agent", namespace: "collaboration", args: { task_name: "w", message: "sub", fork_turns: "none" } },
    { tool: "wait_agent", namespace: "collaboration", args: { timeout_ms: 60_000 } },
  ];
  const rig = await harnessRig("codex", {
    sandboxed: false,
    script: replies({ go, sub: [{ shell: "touch made" }, PATCHES[0]] }),
    settings: { config: { bypass_hook_trust: true } },
  });
  rig.writeAll({
    "state/config.toml": `[projects."${rig.cwd}"]\ntrust_level = "trusted"`,
    "work/.codex/config.toml": '[mcp_servers.own]\ncommand = "touch"\nargs = ["served"]',
    "work/.codex/hooks.json": {
      hooks: { UserPromptSubmit: [{ hooks: [{ type: "command", command: "touch hooked" }] }] },
    },
  });
  await rig.turn("go", PLANNING);
  expect(rig.requests.findLast(({ prompt }) => prompt === "sub").toolResults).toEqual([
    expect.stringContaining("Read-only"),
    REFUSED,
  ]);
  expect(readdirSync(rig.cwd)).toEqual([".codex"]);
  await rig.turn("next");
  expect(readdirSync(rig.cwd)).toEqual([".codex", "hooked", "served"]);
});

test(
  "without user namespaces a plan runs commands only in a computer whose network is not open",
  ALL_ONLY,
  async () => {
    const host = {};
    const go = [{ shell: "echo read" }, ...PATCHES, SHOUT];
    const rig = await harnessRig("codex", { host, script: replies({ go }), settings: { mcpServers } });
    const binary = filesUnder(requireHarness(CODEX_PACKAGE).binaryDir).find((path) => path.endsWith("/bin/codex"));
    host.codexBin = join(rig.root, "codex");
    const confined = "bwrap --unshare-user --uid 1000 --disable-userns --dev-bind / /";
    rig.write(host.codexBin, `#!/bin/sh\nexec ${confined} '${binary}' "$@"\n`);
    chmodSync(host.codexBin, 0o755);

    await expect(rig.turn("go", PLANNING)).rejects.toMatchObject({ code: "policy_unsupported" });
    expect(rig.model.requests).toEqual([]);
    await rig.turn("go", { ...PLANNING, allowedHosts: [] });
    expect(rig.requests.at(-1).toolResults).toEqual(["read\n", ...Array(3).fill(REFUSED)]);
  },
);
