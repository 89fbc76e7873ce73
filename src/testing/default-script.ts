import { messageOf } from "../protocol/errors.js";
import type { Call, ModelRequest, Reply } from "./script.js";

const TOOL_LINE = /^@ ([\w.-]+)\s*(\{.*)?$/;

function callOn(line: string): Call | undefined {
  if (line.startsWith("$ ")) return { shell: line.slice(2) };
  const [, tool, json = "{}"] = TOOL_LINE.exec(line) ?? [];
  return tool ? { tool, args: JSON.parse(json) } : undefined;
}

/** Has no state, so that any number of conversations, retries and forks can share one server. */
export function defaultScript({ prompt, prompts, toolResults }: ModelRequest): Reply {
  let calls: Call[];
  try {
    calls = prompt.split(/\r?\n/).flatMap((line) => callOn(line) ?? []);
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
  const outputs = toolResults.map((output) => output.trimEnd()).join("\n");
  return { text: `[scripted] ${verb} ${calls.length} ${noun}${calls.length === 1 ? "" : "s"}:\n${outputs}` };
}
