import { createHash } from "node:crypto";
import { buffer } from "node:stream/consumers";
import { z } from "zod";
import { TurnholdError } from "../../core/errors.js";
import { safeName } from "../../core/file-name.js";
import { scratchBuffer } from "../../core/garbage.js";
import { isAudioOrVideo, sniffMediaType } from "../../core/media-type.js";
import { parse } from "../../core/parse.js";
import type { StoredAttachment } from "../../queue/attachments.js";
import { bytesOf, type Content, contentSchema } from "./bytes.js";

/**
 * A file that goes with a message: its bytes, a `File`, or its content with a name. Paths and URLs are refused.
 *
 * @example
 * await agent.run("What is wrong here?", { files: [{ name: "build.log", content: await readFile(path) }] });
 */
export type Attachment =
  Uint8Array | Blob | { content: Content; name?: string | undefined; mediaType?: string | undefined };

const REFERENCES = ["url", "path", "filepath", "fileId", "file_id", "media_reference", "external"];
const UNKNOWN_TYPE = "application/octet-stream";

const namedSchema = z.strictObject({
  content: contentSchema,
  name: z.string().optional(),
  mediaType: z.string().max(255).optional(),
});

function refuse(subject: string, problem: string): never {
  throw new TurnholdError("invalid_request", `${subject}: ${problem}`);
}

function named(given: unknown, subject: string): z.output<typeof namedSchema> {
  if (given instanceof Uint8Array) return { content: given };
  if (given instanceof Blob)
    return { content: given, name: given instanceof File ? given.name : undefined, mediaType: given.type };
  if (typeof given === "string" || given instanceof URL || REFERENCES.some((key) => key in Object(given))) {
    refuse(
      subject,
      "a URL, path or reference is never fetched or read, since a retry must send the same bytes. Send the bytes as content.",
    );
  }
  return parse(namedSchema, given, "invalid_request", subject);
}

/** @internal An attachment has one of these types only if its bytes say so. */
export function isMedia({ mediaType }: { mediaType: string }): boolean {
  return /^(image\/(png|jpeg|gif|webp)|application\/pdf)$/.test(mediaType);
}

function mediaTypeOf(content: Buffer, given: string | undefined, subject: string): string {
  const sniffed = sniffMediaType(content);
  if (sniffed) return sniffed;
  const declared = /^[\w.+-]+\/[\w.+-]+/.exec(given?.trim().toLowerCase() ?? "")?.[0] ?? UNKNOWN_TYPE;
  if (isMedia({ mediaType: declared })) return UNKNOWN_TYPE;
  if (!/^(audio|video)\//.test(declared)) return declared;
  if (!isAudioOrVideo(content, declared)) return "text/plain";
  refuse(
    subject,
    "audio and video cannot be attached, since the agent could not take them in. To put the file in the workspace, upload it.",
  );
}

/** A copy, so that a caller who reuses a buffer cannot change what was checked. */
async function copyOf(content: Content, maxBytes: number, excess: () => Error): Promise<Buffer> {
  const pieces = bytesOf(content, maxBytes, excess);
  if (typeof content !== "string" && Symbol.asyncIterator in content) return buffer(pieces);
  const size = content instanceof Blob ? content.size : Buffer.byteLength(content);
  if (size > maxBytes) throw excess();
  const copy = scratchBuffer(size);
  let length = 0;
  if (typeof content === "string") copy.write(content);
  else
    for await (const piece of pieces) {
      copy.set(piece, length);
      length += piece.length;
    }
  return copy;
}

/** @internal Reads and checks a run's attachments, before anything is stored. */
export async function readGivenAttachments(
  given: { images?: unknown[] | undefined; files?: unknown[] | undefined },
  { maxCount, maxBytes }: { maxCount: number; maxBytes: number },
): Promise<(StoredAttachment & { sha256: string })[]> {
  const all = (["images", "files"] as const).flatMap((field) =>
    (given[field] ?? []).map((item, at) => ({ item, field, at })),
  );
  if (all.length > maxCount)
    refuse(
      "The attachments",
      maxCount === 0
        ? "none are taken here (attachments.maxCount is 0). Send the message alone."
        : `there are ${all.length}, and there may be at most ${maxCount} (attachments.maxCount). Send fewer, or an archive.`,
    );
  const taken = new Set<string>();
  const attachments = [];
  let left = maxBytes;
  for (const { item, field, at } of all) {
    const place = `${field === "images" ? "Image" : "File"} ${at + 1}`;
    const { name = "", ...source } = named(item, place);
    const subject = safeName(name, "", new Set()).replace(/.+/s, '"$&"') || place;
    const excess = (): never =>
      refuse(
        subject,
        `${left < maxBytes ? "with it, the attachments are" : "the file is"} larger than ${maxBytes} bytes (attachments.maxBytes). Upload large files to the session instead.`,
      );
    const content = await copyOf(source.content, left, excess);
    if (content.length === 0) refuse(subject, "the file is empty. Leave it out.");
    left -= content.length;
    const mediaType = mediaTypeOf(content, source.mediaType, subject);
    const extension = sniffMediaType(content)?.replace(/.*\//, ".") ?? "";
    const fallback = `${field.slice(0, -1)}-${at + 1}${extension}`;
    const sha256 = createHash("sha256").update(content).digest("hex");
    attachments.push({ name: safeName(name, fallback, taken), mediaType, sizeBytes: content.length, content, sha256 });
  }
  return attachments;
}
