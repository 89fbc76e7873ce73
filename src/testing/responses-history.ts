import type { Json } from "../core/json.js";
import { isWaitedFor, type Result, type Running, ScriptedConversation, withExitCode } from "./conversation.js";
import { newId, objectsIn, textsIn } from "./dialect.js";

/** What Codex writes in the user's role. */
const INJECTED =
  /^(<\/?(attached_files?|environment_context|turn_aborted|user_instructions|subagent_notification|turn_note|skill|image)[ >]|# AGENTS\.md instructions)/;

/** Begins a steering message. Several can follow a prompt in one item. */
const STEER_MARK = /^<user_message id=\S+ \/>$/;

const STOP_FEEDBACK = /^<hook_prompt[^>]*>([\s\S]*)<\/hook_prompt>$/;
const XML_ENTITIES: Record<string, string> = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&quot;": '"', "&apos;": "'" };
/** How Codex compacts with a provider that cannot do it for it. */
const COMPACTION = /^You are performing a CONTEXT CHECKPOINT COMPACTION/;
const SUMMARY = "[scripted] summary ";
/** What Codex puts before the output of a command or a script. */
const HEADER = /^(?:Chunk ID: |Wall time: |Script completed\n|Script running )(?:.*\n){0,5}?Output:\n?/;

function runningIn(header: string): Running | undefined {
  const [, kind, id] = /running with (session|cell) ID (\S+)/.exec(header) ?? [];
  return id ? { kind: kind === "cell" ? "cell" : "session", id } : undefined;
}

function readResult({ call_id: id, output }: Json, conversation: ScriptedConversation): void {
  const whole = textsIn(output).join("");
  const header = HEADER.exec(whole)?.[0] ?? "";
  const running = runningIn(header);
  const polled = conversation.polledBy(id);
  const code = /exited with code (-?[1-9]\d*)/.exec(header)?.[1];
  const result = { text: withExitCode(code, (polled?.text ?? "") + whole.slice(header.length)), running };
  if (polled) Object.assign(polled, result);
  // A script that does its own waiting needs the id in the header.
  else conversation.results.push(running && !isWaitedFor(id) ? { text: whole } : result);
}

/** Holds the start of each of the turn's results, so that a script goes on where it was, as a model does. */
export function compactionItem(body: Json): Json {
  const kept = readResponses(body).results.map((result) => ({ ...result, text: result.text.slice(0, 200) }));
  const content = SUMMARY + Buffer.from(JSON.stringify(kept)).toString("base64");
  return { type: "compaction", id: newId("cmp"), encrypted_content: content };
}

function resultsKeptIn({ encrypted_content: content }: Json): Result[] {
  if (typeof content !== "string" || !content.startsWith(SUMMARY)) return [];
  return JSON.parse(Buffer.from(content.slice(SUMMARY.length), "base64").toString());
}

function readMessage({ role, content }: Json, conversation: ScriptedConversation): void {
  const own: string[] = [];
  const endPrompt = (): void => {
    if (own.length > 0) conversation.addPrompt(own.splice(0).join("\n"));
  };
  for (const text of textsIn(content)) {
    const feedback = STOP_FEEDBACK.exec(text)?.[1];
    if (feedback) conversation.addStopFeedback(feedback.replace(/&\w+;/g, (name) => XML_ENTITIES[name] ?? name));
    else if (STEER_MARK.test(text)) endPrompt();
    else if (role === "user" && !INJECTED.test(text)) own.push(text);
    // Instructions may tell of notes, so only a text that starts with one counts.
    else if (text.startsWith("<turn_note>")) conversation.addContext(text);
  }
  endPrompt();
}

/** Reads a history on the Responses API as Codex or the AI SDK writes it. */
export function readResponses({ input }: Json): ScriptedConversation {
  const conversation = new ScriptedConversation();
  if (typeof input === "string") conversation.addPrompt(input);
  const items = objectsIn(input);
  for (const item of items) {
    if (item.type === "function_call_output" || item.type === "custom_tool_call_output") {
      readResult(item, conversation);
    } else if (item.type === "agent_message" && textsIn(item.content)[0]?.startsWith("Message Type: NEW_TASK")) {
      // A subagent's prompt. The real API encrypts it; this one has passed it on as the script gave it.
      const parts = objectsIn(item.content).map((part) => part.encrypted_content ?? "");
      conversation.addPrompt(parts.join(""));
    } else if (item.type === "compaction") conversation.results = resultsKeptIn(item);
    else if (item.role === "user" || item.role === "developer") readMessage(item, conversation);
  }
  conversation.compaction = triggersCompaction(input) || COMPACTION.test(conversation.prompts.at(-1) ?? "");
  return conversation;
}

export function triggersCompaction(input: unknown): boolean {
  return objectsIn(input).at(-1)?.type === "compaction_trigger";
}
