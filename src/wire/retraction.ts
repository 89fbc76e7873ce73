import type { RetractionPart } from "./ui-message.js";

type Part = { type: string };

const isText = (part: Part): part is { type: "text"; text: string } => part?.type === "text";
const isRetraction = (part: Part): part is RetractionPart => part.type === "data-retraction";

/**
 * A chat message's parts without the text that the run has taken back. The AI SDK can only add to a message.
 *
 * @example
 * const shown = withoutRetracted(message.parts);
 */
export function withoutRetracted<Shown extends Part>(parts: readonly Shown[]): Shown[] {
  const kept: Shown[] = [];
  let owed = 0;
  for (const part of parts.toReversed()) {
    if (isRetraction(part)) owed += part.data.length;
    else if (!isText(part) || owed === 0) kept.push(part);
    else {
      if (part.text.length > owed) kept.push({ ...part, text: part.text.slice(0, -owed) });
      owed = Math.max(0, owed - part.text.length);
    }
  }
  return kept.reverse();
}
