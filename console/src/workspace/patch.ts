export interface PatchLine {
  kind: "added" | "deleted" | "same" | "note";
  text: string;
  before?: number;
  after?: number;
}

export const note = (text: string): PatchLine => ({ kind: "note", text });

/**
 * Reads the lines of a git patch's first file, or as many as there are. Another follows only where a folder of the
 * same name was there before or after it.
 */
export function parseFirstFile(patch: string): { lines: PatchLine[]; isFollowed: boolean } {
  const lines: PatchLine[] = [];
  const all = patch.split("\n");
  let [before, after, inHunk, isWhole] = [0, 0, false, false];
  for (const line of all) {
    // A file that became a link has its header twice.
    if (line.startsWith("diff --git ")) {
      if (line !== all[0]) return { lines, isFollowed: true };
      inHunk = false;
    }
    const hunk = line[0] === "@" && /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    const text = line.slice(1);
    if (hunk) {
      [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      if (!isWhole) lines.push(note(line));
    } else if (!inHunk) {
      isWhole ||= /^(new|deleted) file /.test(line);
      if (line.startsWith("new mode ")) lines.push(note(`Mode ${line.slice(-3)}`));
    } else if (line[0] === "+") lines.push({ kind: "added", text, after: after++ });
    else if (line[0] === "-") lines.push({ kind: "deleted", text, before: before++ });
    else if (line[0] === " ") lines.push({ kind: "same", text, before: before++, after: after++ });
    else if (line[0] === "\\") lines.push(note(text.trim()));
  }
  return { lines, isFollowed: false };
}

/** The start of a response as text, and whether there was more. */
export async function readStart({ body }: Response, maxLength: number): Promise<{ text: string; isCut: boolean }> {
  const reader = body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  for (let next = await reader?.read(); next && !next.done; next = await reader?.read()) {
    text += next.value;
    if (text.length <= maxLength) continue;
    await reader?.cancel();
    return { text: text.slice(0, text.lastIndexOf("\n", maxLength)), isCut: true };
  }
  return { text, isCut: false };
}
