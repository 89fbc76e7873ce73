import type { ResumePart, RetractionPart } from "./ui-message.js";

type Part = { type: string };

const isText = (part: Part): part is { type: "text"; text: string } => part?.type === "text";
const isRetraction = (part: Part): part is RetractionPart => part.type === "data-retraction";
const isResume = (part: Part): part is ResumePart => part.type === "data-resume";
const isCall = (part: Part): part is { type: "dynamic-tool"; toolCallId: string } => part.type === "dynamic-tool";

/**
 * A chat message's parts without the text, the tool calls and the other parts that the run has taken back. The AI SDK can only add to a
 * message.
 *
 * @example
 * const shown = withoutRetracted(message.parts);
 */
export function withoutRetracted<Shown extends Part>(parts: readonly Shown[]): Shown[] {
  const kept: Shown[] = [];
  const voidCalls = new Set<string>();
  const voidParts = new Set<unknown>();
  let owed = 0;
  for (const part of parts.toReversed()) {
    if (isResume(part)) for (const id of part.data.void_tool_calls) voidCalls.add(id);
    if (isResume(part)) for (const id of part.data.void_parts ?? []) voidParts.add(id);
    if (isCall(part) ? voidCalls.has(part.toolCallId) : "id" in part && voidParts.has(part.id)) continue;
    if (isRetraction(part)) owed += part.data.length;
    else if (!isText(part) || owed === 0) kept.push(part);
    else {
      if (part.text.length > owed) kept.push({ ...part, text: part.text.slice(0, -owed) });
      owed = Math.max(0, owed - part.text.length);
    }
  }
  return kept.reverse();
}
