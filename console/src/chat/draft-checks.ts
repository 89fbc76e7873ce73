import type { AgentInfo } from "../../../src/client/index.js";
import { isAudioOrVideo, PROBE_BYTES, sniffMediaType } from "../../../src/core/media-type.js";
import { caller } from "../api/caller.js";
import { bytes, plural, randomKey } from "../ui/format.js";
import type { Attached, Draft, RepositorySource } from "./draft.js";

export type Limits = NonNullable<AgentInfo["limits"]>;

/** Whom a message is for. A factory's limits are unknown until it has an input that it accepts. */
export interface Taker {
  name: string;
  limits: Limits | undefined;
}

/** What a form spends on each part's boundary and headers, at most. */
const PART_BYTES = 1024;
const OTHER_PARTS = 8;

const quoted = ({ name }: File): string => `“${name}”`;
const sizeOf = (files: Attached[]): number => files.reduce((sum, { file }) => sum + file.size, 0);
const textBytes = (text: string): number => new TextEncoder().encode(text).length;

const roomInRequest = (files: number): number =>
  (caller.get()?.max_body_bytes ?? Number.POSITIVE_INFINITY) - (files + OTHER_PARTS) * PART_BYTES;

const orUpload = ({ limits }: Taker, what: string): string =>
  limits?.max_workspace_bytes === undefined ? "" : ` To add ${what}, use Upload in the session's workspace.`;

function isUtf8Text(content: Uint8Array): boolean {
  try {
    return !new TextDecoder("utf-8", { fatal: true }).decode(content).includes("\0");
  } catch {
    return false;
  }
}

/** Undefined if the file can be attached after the others. */
function attachmentProblem(
  { file, isReadable }: Omit<Attached, "id">,
  others: Attached[],
  taker: Taker,
): string | undefined {
  const {
    max_attachments: most = Number.POSITIVE_INFINITY,
    max_attachment_bytes,
    attachment_kinds,
  } = taker.limits ?? {};
  const maxBytes = Math.min(max_attachment_bytes ?? Number.POSITIVE_INFINITY, roomInRequest(others.length + 1));
  if (most === 0) return `${quoted(file)} cannot be attached: ${taker.name} takes no attachments.`;
  if (file.size === 0) return `${quoted(file)} is empty, so there is nothing to attach.`;
  if (file.size > maxBytes)
    return `${quoted(file)} is ${bytes(file.size)}. Attachments can be up to ${bytes(maxBytes)}.${orUpload(taker, "a larger file")}`;
  if (others.length >= most)
    return `${quoted(file)} is one too many: a message can have ${plural(most, "attachment")}. Send it with the next one.`;
  if (sizeOf(others) + file.size > maxBytes)
    return `${quoted(file)} does not fit: a message's attachments can be up to ${bytes(maxBytes)} together. Send it with the next one.`;
  if (attachment_kinds === "readable" && !isReadable)
    return `${taker.name} cannot read ${quoted(file)}. It takes pictures (PNG, JPEG, GIF, WebP), PDFs and UTF-8 text.`;
  return undefined;
}

async function copyOf(file: File): Promise<Attached & { content: Uint8Array }> {
  const content = new Uint8Array(
    await file.arrayBuffer().catch(() => {
      throw new Error(`${quoted(file)} could not be read. It may have been moved or changed, so choose it again.`);
    }),
  );
  const isReadable = sniffMediaType(content) !== undefined || isUtf8Text(content);
  return { id: randomKey(), file: new File([content], file.name, { type: file.type }), isReadable, content };
}

/** Throws with what the user has to know if the file cannot be attached after the others. */
export async function readAttachment(file: File, others: Attached[], taker: Taker): Promise<Attached> {
  // First by its size alone, so that a huge file is never read.
  const early = attachmentProblem({ file, isReadable: true }, others, taker);
  if (early) throw new Error(early);
  const { content, ...attached } = await copyOf(file);
  if (isAudioOrVideo(content.subarray(0, PROBE_BYTES), file.type))
    throw new Error(`${quoted(file)} is audio or video, which ${taker.name} cannot take in.${orUpload(taker, "it")}`);
  const problem = attachmentProblem(attached, others, taker);
  if (problem) throw new Error(problem);
  return attached;
}

export const folderProblem = (name: string): string =>
  `“${name}” is a folder. Attach the files that are in it, or a zip of it.`;

function archiveProblem(file: File, taker: Taker): string | undefined {
  const maxBytes = Math.min(taker.limits?.max_workspace_bytes ?? Number.POSITIVE_INFINITY, roomInRequest(1));
  if (file.size <= maxBytes) return undefined;
  const remedy = file.size <= (taker.limits?.max_workspace_bytes ?? 0) ? orUpload(taker, "a larger one") : "";
  return `${quoted(file)} is ${bytes(file.size)}. A session can start from an archive of up to ${bytes(maxBytes)}.${remedy}`;
}

/** Throws if a session cannot start from the file. */
export async function readArchive(file: File, taker: Taker): Promise<Attached> {
  const problem = file.size === 0 ? `${quoted(file)} is empty.` : archiveProblem(file, taker);
  if (problem) throw new Error(problem);
  const { content, ...archive } = await copyOf(file);
  const head = String.fromCharCode(...content.subarray(0, 262));
  // The oldest tar format has no signature.
  if (head.startsWith("PK") || head.startsWith("\x1f\x8b") || head.endsWith("ustar") || /\.tar$/i.test(file.name))
    return archive;
  throw new Error(`${quoted(file)} is not a zip, tar or tar.gz file. Choose one of those.`);
}

function repositoryProblem({ url: typed, ref }: RepositorySource): string | undefined {
  const url = URL.canParse(typed.trim()) ? new URL(typed.trim()) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash)
    return "Give the address that the repository is cloned from. It begins with https://, and has no ? or # part.";
  if (url.username || url.password)
    return "Take the user name and token out of the repository's address: it is stored, and the agent can read it.";
  if (/^[-+]|\.\.|[\s:~^?*[\\]/.test(ref.trim())) return `“${ref.trim()}” is not a branch, a tag or a commit id.`;
  return undefined;
}

/** Blank text is an empty object. Undefined for anything that is no object. */
export function parseInput(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text.trim() || "{}");
    return value instanceof Object && !Array.isArray(value) ? { ...value } : undefined;
  } catch {
    return undefined;
  }
}

/** Why the server would refuse the message. The agent, and so the limits, may have changed since a file was attached. */
export function draftProblem(draft: Draft, input: string | undefined, taker: Taker): string | undefined {
  const { text, files, source, archive } = draft;
  const { max_message_bytes: maxBytes = Number.POSITIVE_INFINITY } = taker.limits ?? {};
  if (input !== undefined && !parseInput(input))
    return 'The factory input must be a JSON object, such as {"name": "value"}.';
  if (textBytes(text) > maxBytes)
    return `The message is ${bytes(textBytes(text))}, and can be up to ${bytes(maxBytes)}. Shorten it, or put it in a file.`;
  if (source?.kind === "archive" && !archive) return "Choose the archive to start from.";
  const all = archive ? [...files, archive] : files;
  const room = roomInRequest(all.length);
  return [
    source?.kind === "repository" && repositoryProblem(source),
    archive && archiveProblem(archive.file, taker),
    ...files.map((each, at) => attachmentProblem(each, files.slice(0, at), taker)),
    sizeOf(all) + textBytes(text + (input ?? "")) > room &&
      `The message and its files can be up to ${bytes(room)} together. Send some of the files with the next one.`,
  ].find((problem) => typeof problem === "string");
}
