import type { HarnessDefinition } from "../definition.js";
import { CLAUDE_EFFORTS } from "./efforts.js";
import { CLAUDE_PACKAGE } from "./package.js";
import { questionsIn } from "./questions.js";
import type { ClaudeHostOptions, ClaudeSettings } from "./settings.js";
import { mayStartServices, SHELL_TOOL } from "./shell.js";
import { holdsSteer } from "./steer-id.js";

export const claude: HarnessDefinition<ClaudeSettings, ClaudeHostOptions> = {
  title: "Claude Code",
  order: 1,
  package: CLAUDE_PACKAGE,
  framework: "claude-agent-sdk",
  modelProvider: "Anthropic",
  api: "anthropic",
  keyVariables: ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"],
  urlVariable: "ANTHROPIC_BASE_URL",
  secretPrefixes: ["ANTHROPIC_", "CLAUDE"],
  isOauthToken: (key, variable) => variable === "CLAUDE_CODE_OAUTH_TOKEN" || key.startsWith("sk-ant-oat"),
  pause: "durable",
  effort: { setting: "effort", levels: CLAUDE_EFFORTS },
  questionsIn,
  shellTool: SHELL_TOOL,
  mayStartServices,
  subagentTools: ["Agent", "SendMessage", "Skill"],
  transcripts: {
    folder: "projects",
    depth: 1,
    start: '"parentUuid":null',
    prompt: /"type":"user","message"/,
    lines: { request: '"type":"api-request",', message: '"message":{' },
    holdsSteer,
  },
  keptState: ["plans", "tasks", "todos", "agent-memory", "session-env"],
  homeSecrets: {
    "": /^\.claude\.json\./,
    "/.claude": /^(\.credentials\.json.*|\.claude\.json\..*|backups|shell-snapshots|session-env|sessions|ide|daemon)$/,
    "/.config/anthropic": /^credentials$/,
    // What MCP servers printed.
    "/.cache": /^claude-cli-nodejs$/,
  },
  homeLogins: {
    files: [".claude.json", ".claude/.claude.json", ".claude/.config.json"],
    keys: ["primaryApiKey", "customApiKeyResponses", "oauthAccount"],
  },
  unattended: { permissionMode: "acceptEdits" },
  preload: async () => (await import("./claude-harness.js")).preloadClaude(),
  adapter: async (place, host) => new (await import("./claude-harness.js")).ClaudeHarness(place, host),
};
