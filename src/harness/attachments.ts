import { constants } from "node:fs";
import { open } from "node:fs/promises";
import { messageOf, TurnholdError } from "../core/errors.js";
import { SNIFF_BYTES, sniffMediaType } from "../core/media-type.js";
import { readRange } from "./file-lines.js";

export interface AttachedFile {
  path: string;
  size: number;
  /** By its bytes. Absent for all but images and PDFs. */
  mediaType: string | undefined;
}

async function inspect(path: string): Promise<AttachedFile> {
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK);
  try {
    const stat = await file.stat();
    if (!stat.isFile()) throw new Error("it is not a file");
    return { path, size: stat.size, mediaType: sniffMediaType(await readRange(file, 0, SNIFF_BYTES)) };
  } finally {
    await file.close();
  }
}

export function inspectAttachments(paths: readonly string[] = []): Promise<AttachedFile[]> {
  return Promise.all(
    paths.map((path) =>
      inspect(path).catch((cause: unknown) => {
        const message = `The attachment ${path} cannot be read (${messageOf(cause)}). Send it again.`;
        throw new TurnholdError("invalid_request", message, { cause });
      }),
    ),
  );
}

/** Tells the model where each file is. `shown` are those whose content is in the message, in the same order. */
export function attachmentNote(files: readonly AttachedFile[], shown: readonly AttachedFile[]): string {
  const lines = files.map((file) => {
    const facts = [file.mediaType, `${file.size} bytes`, shown.includes(file) && "also shown in this message"];
    return `- ${JSON.stringify(file.path)} (${facts.filter(Boolean).join(", ")})`;
  });
  const intro = "The user attached these files, which your tools can read. Each path is a JSON string.";
  return ["<attached_files>", intro, ...lines, "</attached_files>"].join("\n");
}
