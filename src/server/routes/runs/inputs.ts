import type { z } from "zod";
import type { RunOptions } from "../../../agents/agent-options.js";
import type { Attachment } from "../../../agents/inputs/attachments.js";
import type { Runner } from "../../../agents/runner.js";
import { TurnholdError } from "../../../core/errors.js";
import type { WireMedia } from "../../../wire/media.js";
import type { runFormSchema } from "../../../wire/run-requests.js";
import { HttpError, quoted } from "../../http/responses.js";
import { encodingOf } from "./file-encoding.js";

type RunForm = z.output<typeof runFormSchema>;

const NOT_HEARD = "audio and video cannot be attached, since the agent could not take them in. Upload the file instead";

const REASONS: Record<string, string> = {
  audio: NOT_HEARD,
  videos: NOT_HEARD,
  media: "only bytes can be attached. Send them as files, images or input_files",
  files_metadata: "nothing would read it. Put what the agent should know in message",
};

const UNDECIDED =
  'its content could be text or base64. Set encoding to "text" or "base64", or size to the length of the file in bytes';

const REFERENCES = ["url", "filepath", "external", "media_reference"];

function refuse(field: string, reason: string): never {
  throw new TurnholdError("invalid_request", `The field ${quoted(field)} is refused: ${reason}.`);
}

/** Clients fill in options that they do not use with one of these. */
function isEmpty(value: unknown): boolean {
  if (typeof value === "string") return /^\s*(\[\s*\]|\{\s*\}|null)\s*$/.test(value);
  return typeof value === "object" && value !== null && !(value instanceof Blob) && Object.keys(value).length === 0;
}

export function refuseUnsupported(fields: Record<string, unknown>, { shape }: z.ZodObject): void {
  const name = Object.keys(fields).find((key) => !Object.hasOwn(shape, key) && !isEmpty(fields[key]));
  if (name === undefined) return;
  const known = Object.keys(shape).join(", ");
  refuse(
    name,
    ("files" in shape && Object.hasOwn(REASONS, name) && REASONS[name]) ||
      `it would have no effect. The fields are: ${known}`,
  );
}

function attachmentOf(media: WireMedia, field: string, mayBeText: boolean): Attachment {
  const { content, filename, name, mime_type: mediaType } = media;
  if (REFERENCES.some((key) => media[key] !== undefined && media[key] !== null) || typeof content !== "string") {
    refuse(field, "a URL, path or reference is never fetched or read. Send the bytes as content");
  }
  const named = { name: filename ?? name ?? undefined, mediaType: mediaType ?? undefined };
  const encoding = media.encoding ?? (mayBeText ? encodingOf({ ...named, content, size: media.size }) : "base64");
  if (encoding === undefined) refuse(field, UNDECIDED);
  if (encoding === "text") return { ...named, content };
  // Node's decoder passes over what is not base64, and would store other bytes than were meant.
  if (/[^\w+/=\r\n-]|=[\r\n]*[^=\r\n]/.test(content)) refuse(field, "its content is not plain base64");
  return { ...named, content: Buffer.from(content, "base64") };
}

export function refuseLongMessage(message: string, { component, settings }: Runner): void {
  if (Buffer.byteLength(message) <= settings.maxMessageBytes) return;
  const limit = `${settings.maxMessageBytes} bytes. Send less, or raise the ${component.type}'s maxMessageBytes`;
  throw new HttpError(413, `The field "message" is larger than ${limit}.`);
}

export function attachmentsOf(
  form: Pick<RunForm, "images" | "files" | "input_files">,
): Pick<RunOptions, "images" | "files"> {
  return {
    images: form.images?.map((media, at) => attachmentOf(media, `images[${at}]`, false)),
    files: [
      ...(form.files ?? []),
      ...(form.input_files ?? []).map((media, at) => attachmentOf(media, `input_files[${at}]`, true)),
    ],
  };
}

/** The attachments and the workspace that a run's form holds. */
export function runInputsOf(form: RunForm): Pick<RunOptions, "images" | "files" | "workspace"> {
  const { strip_components: stripComponents, patch_prefix: patchPrefix, ...workspace } = form.workspace ?? {};
  const archive = form.workspace_archive;
  return {
    ...attachmentsOf(form),
    workspace:
      archive || Object.keys(form.workspace ?? {}).length > 0
        ? { ...workspace, archive, stripComponents, patchPrefix }
        : undefined,
  };
}
