import type { Json } from "../core/json.js";
import { isExtra, isWaitedFor, ScriptedConversation, withExitCode } from "./conversation.js";
import { objectsIn, textsIn } from "./dialect.js";

const REMINDER = /\s*<system-reminder>[\s\S]*?<\/system-reminder>\s*/g;
/** What Claude Code writes in the user's role. */
const INJECTED =
  /^(<attached_file |<(attached_files|task-notification|turn_note|local-command-\w+|command-(name|message))>|\[Request interrupted by user|\[structured-output-enforce\]|\[Image[: ]|\[SYSTEM NOTIFICATION|Tool loaded\.$|Continue from where you left off\.$)/;
/** How it wraps a message that the user sent during the turn. */
const STEER =
  /The user sent a new message while you were working:\n(?:<attached_files>[\s\S]*?<\/attached_files>\n)?([\s\S]*?)\n\nThis is how [\w ]+ surfaces/g;
const STOP_FEEDBACK = "Stop hook feedback:";
const COMPACTION = /^CRITICAL: Respond with TEXT ONLY\./;
const IN_BACKGROUND =
  /(?:background \(ID: |background with ID: )(\w+)\)?\. Output is being written to: (.+?\.output)\./;

function readResult(id: unknown, text: string, conversation: ScriptedConversation): void {
  if (isExtra(id)) return;
  const polled = conversation.polledBy(id);
  if (polled?.running) {
    const code = /exit code ([1-9]\d*)\)?<\/summary>/.exec(conversation.notificationOf(polled.running) ?? "")?.[1];
    // The file has the whole output. Read numbers its lines.
    const output = text.replace(/^ *\d+\t/gm, "").replace(/\s*\[exited with code -?\d+\]\s*$/, "");
    Object.assign(polled, { text: withExitCode(code, output.trimEnd()), running: undefined });
    return;
  }
  const [, task, outputFile] = (isWaitedFor(id) && IN_BACKGROUND.exec(text)) || [];
  conversation.results.push({ text, running: task && outputFile ? { kind: "task", id: task, outputFile } : undefined });
}

function readContext(text: string, conversation: ScriptedConversation): void {
  for (const [, message = ""] of text.matchAll(STEER)) conversation.addPrompt(message);
  conversation.addContext(text);
}

function readUser(blocks: Json[], conversation: ScriptedConversation): void {
  // The text of each skill that was called follows the results, with nothing to mark it.
  let skills = 0;
  for (const [index, block] of blocks.entries()) {
    const isResult = block.type === "tool_result";
    const whole = isResult ? textsIn(block.content).join("\n") : String(block.text ?? "");
    // Claude Code merges an unanswered prompt with the next message, and ends the former with a line break.
    const text = (!isResult && index < blocks.length - 1 ? whole.replace(/\n$/, "") : whole).replace(REMINDER, "");
    if (isResult) {
      readResult(block.tool_use_id, text, conversation);
      if (text.startsWith("Launching skill: ")) skills++;
    } else if (text.startsWith(STOP_FEEDBACK)) conversation.addStopFeedback(text.slice(STOP_FEEDBACK.length).trim());
    else if (!text || INJECTED.test(text)) conversation.addContext(text);
    else if (skills > 0) skills--;
    else conversation.addPrompt(text);
    for (const reminder of whole.match(REMINDER) ?? []) readContext(reminder, conversation);
  }
}

/** Reads a history on the Messages API as Claude Code or the AI SDK writes it. */
export function readMessages(body: Json): ScriptedConversation {
  const conversation = new ScriptedConversation();
  for (const { role, content } of objectsIn(body.messages)) {
    if (role === "user") readUser(typeof content === "string" ? [{ text: content }] : objectsIn(content), conversation);
    if (role !== "system") continue;
    for (const text of textsIn(content)) readContext(text, conversation);
  }
  conversation.compaction = COMPACTION.test(conversation.prompts.at(-1) ?? "");
  return conversation;
}
