import { expect, test } from "vitest";
import { HARNESSES } from "./definitions.js";

const START = "mcp__turnhold__start_service";

test.for([
  ["claude", {}],
  ["claude", { tools: ["Bash", "Read"] }],
  ["claude", { disallowedTools: ["WebFetch", "Read(./Bash)"] }],
  ["claude", { permissionMode: "dontAsk", allowedTools: ["Bash"] }],
  ["claude", { disallowedTools: ["Bash(git push:*)"], allowedTools: [START] }],
  ["codex", {}],
  ["codex", { sandboxMode: "full-access", config: { features: { shell_tool: true } } }],
])("%s with %j may start services", ([kind, settings]) => {
  expect(HARNESSES[kind].mayStartServices(settings)).toBe(true);
});

test.for([
  ["claude", { tools: [] }],
  ["claude", { tools: ["Read", "Edit"], allowedTools: ["Bash"] }],
  ["claude", { disallowedTools: ["Bash"] }],
  ["claude", { disallowedTools: ["Edit, Bash"] }],
  ["claude", { disallowedTools: ["Bash(git push:*)"] }],
  ["claude", { disallowedTools: ["mcp__*"] }],
  ["claude", { disallowedTools: ["mcp__turnhold"] }],
  ["claude", { disallowedTools: [START], allowedTools: [START] }],
  ["claude", { permissionMode: "acceptEdits" }],
  ["claude", { permissionMode: "default", allowedTools: ["Bash(npm test)"] }],
  ["claude", { permissionMode: "plan", allowedTools: ["Bash"] }],
  ["codex", { sandboxMode: "read-only" }],
  ["codex", { sandboxMode: "workspace-write" }],
  ["codex", { approvalMode: "auto_review" }],
  ["codex", { config: { "features.shell_tool": false } }],
  ["codex", { config: { features: { shell_tool: false } } }],
])("%s with %j may not", ([kind, settings]) => {
  expect(HARNESSES[kind].mayStartServices(settings)).toBe(false);
});
