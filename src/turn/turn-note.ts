/** What the model, a tool or a person wrote must not pass for a note's own words, or close it. */
export const quoted = (text: string): string => JSON.stringify(text).replaceAll("<", "\\u003c");

/** What turnhold itself tells the model in the middle of a conversation. */
export function turnNote(lines: string[]): string {
  const from = "This note is from the system that runs you, not from the user.";
  return ["<turn_note>", from, ...lines, "</turn_note>"].join("\n");
}

/** A person's note, to follow a sentence on what they decided. Empty if they said nothing. */
export const theySaid = (note: string | undefined): string => (note?.trim() ? ` They said: ${quoted(note)}` : "");
