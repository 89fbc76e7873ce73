import { messageOf } from "../core/errors.js";
import type { ModelRequest, Reply, ScriptedCall } from "./script.js";

const TOOL_LINE = /^@ ([\w.-]+)\s*(\{.*)?$/;

const REMEMBER_LINE = /^Remember (\w+): (.+)$/gm;

/** Fills each `{{name}}` from the history, so that a file or a call can show what the model was sent. */
function withRemembered(prompt: string, prompts: readonly string[]): string {
  if (!prompt.includes("{{")) return prompt;
  const values = new Map([...prompts.join("\n").matchAll(REMEMBER_LINE)].map(([, name, value]) => [name, value]));
  return prompt.replace(/\{\{(\w+)\}\}/g, (placeholder, name) => values.get(name) ?? placeholder);
}

/** What Claude Code puts before a person's denial. Repeated in an answer, it would read as a fault. */
const HOOK_ERROR = /^PreToolUse:\S+ hook error: /;

function callOn(line: string): ScriptedCall | undefined {
  if (line.startsWith("$ ")) return { shell: line.slice(2) };
  const [, tool, json = "{}"] = TOOL_LINE.exec(line) ?? [];
  return tool ? { tool, args: JSON.parse(json) } : undefined;
}

/** Has no state, so that any number of conversations, retries and forks can share one server. */
export function defaultScript({ prompt, prompts, toolResults, compaction }: ModelRequest): Reply {
  // Without the tags, Claude Code asks again.
  if (compaction) return { text: "<summary>[scripted] The conversation so far.</summary>" };
  let calls: ScriptedCall[];
  try {
    calls = withRemembered(prompt, prompts)
      .split(/\r?\n/)
      .flatMap((line) => callOn(line) ?? []);
  } catch (error) {
    return { text: `[scripted] After "@ tool", give its arguments as one line of JSON. ${messageOf(error)}` };
  }
  if (calls.length === 0) {
    const echo = prompt.length > 200 ? `${prompt.slice(0, 200).toWellFormed()}…` : prompt;
    return { text: `[scripted] This is turn ${prompts.length}. You said: ${echo}` };
  }
  const next = calls[toolResults.length];
  if (next) return next;
  const [verb, noun] = calls.every((call) => "shell" in call) ? ["Ran", "command"] : ["Made", "call"];
  const outputs = toolResults.map((output) => output.replace(HOOK_ERROR, "").trimEnd()).join("\n");
  return { text: `[scripted] ${verb} ${calls.length} ${noun}${calls.length === 1 ? "" : "s"}:\n${outputs}` };
}
