import { z } from "zod";
import { lastTurnSeq } from "../../checkpoint/files/later-turns.js";
import { tooLarge } from "../../coordinator/sources/entries.js";
import type { TurnholdError } from "../../protocol/errors.js";
import { idSchema } from "../../protocol/ids.js";
import { parse } from "../../protocol/parse.js";
import type { Run } from "../../protocol/run.js";
import type { UploadedFile } from "../../protocol/workspace.js";
import { findSession } from "../../runs/sessions.js";
import { sessionOfAnother } from "../../runs/submit.js";
import { discardUploads, storeUpload } from "../../runs/uploads.js";
import type { OperationOptions, Runner } from "../runner.js";
import { bytesOf, type Content, contentSchema } from "./bytes.js";

/**
 * A file to add to a session's workspace. One of the same path is replaced, and keeps its mode.
 *
 * @example
 * await coder.session("s1").upload([{ path: "data/prices.csv", content: "sku,price\n" }]);
 */
export interface FileUpload {
  /** Relative to /workspace. With `extract`, the folder to unpack into: `"."` for the workspace itself. */
  path: string;
  content: Content;
  /** Unpacks a tar, tar.gz or zip file rather than store it. */
  extract?: boolean | undefined;
  /** How many leading folders to drop from the archive's paths. */
  stripComponents?: number | undefined;
  /**
   * What `path` must be for the upload to go ahead: a `version` from `stat`, `list` or `read`, `"absent"` or `"any"`.
   * By default it must not have been changed by a turn that committed after this call. Otherwise the run fails with
   * `file_conflict`, and writes none of its files.
   */
  ifVersion?: string | undefined;
  /** Default: as the file that it replaces, and false for a new one. */
  executable?: boolean | undefined;
}

const pathSchema = z
  .string()
  .max(2048)
  .refine((path) => path.isWellFormed() && !path.includes("\0"), "must be text without a NUL")
  .transform((path) => path.replace(/^\/workspace(\/|$)/, ""))
  .refine((path) => !path.startsWith("/") && !path.split("/").includes(".."), "must stay within /workspace")
  .transform((path) => path.split("/").filter((name) => name !== "" && name !== "."))
  .refine((names) => names.every((name) => Buffer.byteLength(name) <= 255), "has a name of over 255 bytes")
  .transform((names) => names.join("/"));

const VERSION_WANTED = 'must be a version from a listing or a read of the file, "absent" or "any"';
const ifVersionSchema = z.string(VERSION_WANTED).regex(/^([0-9a-f]{32}|absent|any)$/, VERSION_WANTED);

const filesSchema = z
  .array(
    z
      .strictObject({
        path: pathSchema,
        content: contentSchema,
        extract: z.boolean().optional(),
        stripComponents: z.int().min(0).max(100).optional(),
        ifVersion: ifVersionSchema.optional(),
        executable: z.boolean().optional(),
      })
      .refine(({ path, extract }) => path || extract, "path must name a file")
      .refine(({ extract, stripComponents }) => extract || !stripComponents, "stripComponents needs extract")
      .refine(({ extract, executable }) => !extract || executable === undefined, "executable is not for an archive"),
  )
  .min(1)
  .max(1000)
  .superRefine((files, context) => {
    const paths = files.filter(({ extract }) => !extract).map(({ path }) => path);
    const twice = paths.find((path, at) => paths.indexOf(path) < at);
    if (twice)
      context.addIssue(`has two files for ${JSON.stringify(twice)}, and would keep only one. Give each its own path`);
  });

/** @internal Streams files into the database, and queues the run that writes them into the session's workspace. */
export async function uploadFiles(
  runner: Runner,
  sessionId: string,
  given: unknown,
  options: OperationOptions,
): Promise<Run> {
  const { maxBytes } = runner.intake("An upload").limits;
  const files = parse(filesSchema, given, "invalid_request", "The upload");
  const userId = parse(idSchema.optional(), options.userId, "invalid_request", "The userId");
  const db = await runner.db.open();
  // The submission checks this too, but only after all the bytes have come.
  const session = await findSession(db, sessionId);
  const { id } = runner.component;
  if (session && (session.userId !== userId || (session.componentId ?? id) !== id)) throw sessionOfAnother(sessionId);
  const seenSeq = await lastTurnSeq(db, sessionId);

  const excess = (): TurnholdError => tooLarge("The upload", `maxBytes is ${maxBytes}`);
  const stored: UploadedFile[] = [];
  const sent: unknown[] = [];
  let left = maxBytes;
  try {
    for (const { path, content, extract, stripComponents = 0, ifVersion, executable } of files) {
      const bytes = bytesOf(content, left, excess, options.signal);
      const { uploadId, sizeBytes, sha256 } = await storeUpload(db, bytes, { userId, maxBytes });
      const file = { path, sizeBytes, extract: extract ? { stripComponents } : undefined, ifVersion, executable };
      stored.push({ ...file, uploadId });
      sent.push({ ...file, sha256 });
      left -= sizeBytes;
    }
    const names = stored
      .slice(0, 10)
      .map(({ path, extract }) => (extract ? `an archive into ${path || "the workspace"}` : path));
    const input = `Upload ${names.join(", ")}${stored.length > names.length ? ` and ${stored.length - names.length} more` : ""}`;
    return await runner.operate(
      sessionId,
      { input, operation: { kind: "upload", files: stored, seenSeq }, sent },
      options,
    );
  } finally {
    await discardUploads(
      db,
      stored.map(({ uploadId }) => uploadId),
    );
  }
}
