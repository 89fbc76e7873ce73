import type { HarnessDefinition } from "../definition.js";
import { CODEX_PACKAGE } from "./package.js";
import { PROMPT_LINE } from "./prompt-line.js";
import { questionsIn } from "./questions.js";
import type { CodexHostOptions, CodexSettings } from "./settings.js";
import { mayStartServices, SHELL_TOOL } from "./shell.js";
import { holdsSteer } from "./steer-mark.js";

export const codex: HarnessDefinition<CodexSettings, CodexHostOptions> = {
  title: "Codex",
  order: 2,
  package: CODEX_PACKAGE,
  framework: "codex",
  modelProvider: "OpenAI",
  api: "openai",
  keyVariables: ["OPENAI_API_KEY"],
  urlVariable: "OPENAI_BASE_URL",
  secretPrefixes: ["OPENAI_", "CODEX_"],
  pause: "live",
  effort: { setting: "reasoningEffort", levels: ["minimal", "low", "medium", "high", "xhigh"] },
  questionsIn,
  shellTool: SHELL_TOOL,
  mayStartServices,
  subagentTools: ["wait"],
  transcripts: {
    folder: "sessions",
    depth: 3,
    start: '"type":"session_meta"',
    prompt: PROMPT_LINE,
    holdsSteer,
    result: '_call_output"',
  },
  keptState: ["archived_sessions", "generated_images"],
  homeSecrets: { "/.codex": /^(auth\.json.*|\.credentials\.json.*|secrets|shell_snapshots)$/ },
  adapter: async (place, host) => new (await import("./codex-harness.js")).CodexHarness(place, host),
};
