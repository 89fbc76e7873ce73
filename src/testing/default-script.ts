import { messageOf } from "../core/errors.js";
import { PLANNING } from "../core/plan-words.js";
import type { Generation, ModelRequest, Reply, ScriptedCall } from "./script.js";

const TOOL_LINE = /^@ ([\w.-]+)\s*(\{.*)?$/;

const TODO_MARK = "# ";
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
  if (line.startsWith("? ")) {
    const [text = "", ...options] = line.slice(2).split(" | ");
    if (options.length >= 2) return { ask: [{ text, options }] };
  }
  if (line.startsWith(TODO_MARK) && line.includes("; ")) {
    const texts = line.slice(TODO_MARK.length).split("; ");
    return { todos: texts.map((text, at) => ({ text, status: at === 0 ? "in_progress" : "pending" })) };
  }
  const [, tool, json = "{}"] = TOOL_LINE.exec(line) ?? [];
  return tool ? { tool, args: JSON.parse(json) } : undefined;
}

/** Codex keeps instructions that no longer apply in its history, before those that do. */
function isPlanning({ raw }: ModelRequest): boolean {
  return raw.includes(PLANNING, raw.lastIndexOf("<agent_instructions>"));
}

/** Has no state, so that any number of conversations, retries and forks can share one server. */
export function defaultScript(request: ModelRequest): Reply {
  // Without the tags, Claude Code asks again.
  if (request.compaction) return { text: "<summary>[scripted] The conversation so far.</summary>" };
  const lines = withRemembered(request.prompt, request.prompts).split(/\r?\n/);
  if (isPlanning(request)) {
    const said = request.notes
      .flatMap((note) => /They said: (".*")/.exec(note)?.[1] ?? [])
      .map((words) => `Revised: ${words}`);
    const steps = [...lines.filter((line) => line.trim()).map((line) => `\`${line.slice(0, 200)}\``), ...said];
    return { text: `[scripted] The plan:\n\n${steps.map((step, at) => `${at + 1}. ${step}`).join("\n")}` };
  }
  const reasoning = request.toolResults.length === 0 && lines.find((line) => line.startsWith("~ "))?.slice(2);
  return { ...replyTo(request, lines), ...(reasoning && { reasoning }) };
}

function replyTo({ prompt, prompts, toolResults }: ModelRequest, lines: string[]): Generation {
  let calls: ScriptedCall[];
  try {
    calls = lines.flatMap((line) => callOn(line) ?? []);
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
