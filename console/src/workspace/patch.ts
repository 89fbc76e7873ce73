export interface PatchLine {
  kind: "added" | "deleted" | "same" | "note";
  text: string;
  before?: number;
  after?: number;
}

export interface PatchFile {
  path: string;
  change: "added" | "modified" | "deleted";
  added: number;
  deleted: number;
  lines: PatchLine[];
}

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

/** The two names are the same, since no rename is detected. Git quotes an unusual one, with its bytes in octal. */
function pathIn(names: string): string {
  const name = names.slice(0, (names.length - 1) / 2);
  if (!name.startsWith('"')) return name.slice(2);
  const bytesOf = (run: string): Uint8Array => Uint8Array.from(run.split("\\").slice(1), (n) => Number.parseInt(n, 8));
  return name
    .slice(3, -1)
    .replace(/(?:\\[0-7]{3})+|\\(.)/g, (run, letter?: string) =>
      letter ? (ESCAPES[letter] ?? letter) : new TextDecoder().decode(bytesOf(run)),
    );
}

/** Reads a git patch, or as much of one as there is. */
export function parsePatch(patch: string): PatchFile[] {
  const files: PatchFile[] = [];
  let [before, after, inHunk] = [0, 0, false];
  for (const line of patch.split("\n")) {
    if (line.startsWith("diff --git ")) {
      files.push({ path: pathIn(line.slice(11)), change: "modified", added: 0, deleted: 0, lines: [] });
      inHunk = false;
    }
    const file = files.at(-1);
    if (!file) continue;
    const hunk = line[0] === "@" && /^@@ -(\d+)\S* \+(\d+)/.exec(line);
    const text = line.slice(1);
    if (hunk) {
      [before, after, inHunk] = [Number(hunk[1]), Number(hunk[2]), true];
      if (file.change === "modified") file.lines.push({ kind: "note", text: line });
    } else if (!inHunk) {
      if (line.startsWith("new file ")) file.change = "added";
      else if (line.startsWith("deleted file ")) file.change = "deleted";
      else if (line.startsWith("new mode ")) file.lines.push({ kind: "note", text: `Mode ${line.slice(-3)}` });
      else if (line === "GIT binary patch")
        file.lines.push({ kind: "note", text: "A binary file, or a very large one" });
    } else if (line[0] === "+") {
      file.lines.push({ kind: "added", text, after: after++ });
      file.added++;
    } else if (line[0] === "-") {
      file.lines.push({ kind: "deleted", text, before: before++ });
      file.deleted++;
    } else if (line[0] === " ") file.lines.push({ kind: "same", text, before: before++, after: after++ });
    else if (line[0] === "\\") file.lines.push({ kind: "note", text: text.trim() });
  }
  return files;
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
