import { createHash } from "node:crypto";
import { z } from "zod";
import { TurnholdError } from "../../core/errors.js";
import { idSchema } from "../../core/ids.js";
import { parse } from "../../core/parse.js";
import type { Run } from "../../core/run.js";
import { MAX_UPLOAD_FILES, type UploadedFile } from "../../core/workspace.js";
import { noSessionToContinue, sessionOfAnother } from "../../queue/submit.js";
import { discardUploads, storeUpload } from "../../queue/uploads.js";
import { findSession } from "../../sessions/records.js";
import { seenNow } from "../../sessions/unseen.js";
import { tooLarge } from "../../workspace/sources/entries.js";
import type { Runner } from "../runner.js";
import { type OperationOptions, submitOperation } from "../submission.js";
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

const fileSchema = z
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
  .refine(({ extract, executable }) => !extract || executable === undefined, "executable is not for an archive");

/** @internal */
export type ParsedFile = z.output<typeof fileSchema>;

/** The paths are stored with the run, and loaded with it. */
const MAX_PATH_CHARACTERS = 1 << 20;

const refusal = (problem: string): TurnholdError => new TurnholdError("invalid_request", `The upload ${problem}.`);

/** Gives the check of each next file against those before it. */
function listCheck(): (file: ParsedFile) => void {
  const paths = new Set<string>();
  let [count, characters] = [0, 0];
  return ({ path, extract }) => {
    characters += path.length;
    if (++count > MAX_UPLOAD_FILES || characters > MAX_PATH_CHARACTERS)
      throw refusal(`has over ${MAX_UPLOAD_FILES} files, or over 1 MiB of paths. Send them as a zip or tar file`);
    if (extract) return;
    if (paths.has(path))
      throw refusal(`has two files for ${JSON.stringify(path)}, and would keep only one. Give each its own path`);
    paths.add(path);
  };
}

/** @internal Checks all that can be checked before a byte is read. An error names its file. */
export function parseFiles(given: unknown): ParsedFile[] {
  const check = listCheck();
  return parse(z.array(z.unknown()), given, "invalid_request", "The upload").map((each) => {
    const { path } = Object(each);
    const subject = typeof path === "string" ? `The upload of ${JSON.stringify(path.slice(0, 300))}` : "The upload";
    const file = parse(fileSchema, each, "invalid_request", subject);
    check(file);
    return file;
  });
}

function describe(files: Pick<UploadedFile, "path" | "extract">[]): string {
  const names = files
    .slice(0, 10)
    .map(({ path, extract }) => (extract ? `an archive into ${path || "the workspace"}` : path));
  return `Upload ${names.join(", ")}${files.length > names.length ? ` and ${files.length - names.length} more` : ""}`;
}

/** @internal Streams files into the database, and queues the one run that writes them into the session's workspace. */
export async function uploadFiles(
  runner: Runner,
  sessionId: string,
  files: Iterable<ParsedFile> | AsyncIterable<ParsedFile>,
  options: OperationOptions,
): Promise<Run> {
  const { maxBytes } = runner.requireSandbox("An upload").limits;
  const userId = parse(idSchema.optional(), options.userId, "invalid_request", "The userId");
  const db = await runner.db.open();
  // The submission checks these too, but only after all the bytes have come.
  const session = await findSession(db, sessionId);
  const { id } = runner.component;
  if (!session && options.requireSession) throw noSessionToContinue(sessionId);
  if (session && (session.userId !== userId || (session.componentId ?? id) !== id)) throw sessionOfAnother(sessionId);
  const seen = await seenNow(db, sessionId);

  const received: (Omit<UploadedFile, "uploadId"> & { sha256: string })[] = [];
  // End to end in one stored stream, so that a small file costs no query of its own.
  async function* allBytes(): AsyncGenerator<Uint8Array> {
    const check = listCheck();
    let end = 0;
    for await (const file of files) {
      check(file);
      const { path, content, extract, stripComponents = 0, ifVersion, executable } = file;
      const excess = (): TurnholdError =>
        tooLarge(`With ${JSON.stringify(path || ".")}, the upload`, `maxBytes is ${maxBytes}`);
      const [hash, offset] = [createHash("sha256"), end];
      for await (const bytes of bytesOf(content, maxBytes - offset, excess, options.signal)) {
        hash.update(bytes);
        end += bytes.length;
        yield bytes;
      }
      const how = { extract: extract ? { stripComponents } : undefined, ifVersion, executable };
      received.push({ path, sizeBytes: end - offset, ...how, sha256: hash.digest("hex"), offset });
    }
    if (received.length === 0) throw refusal("has no files. Send at least one");
  }

  const { uploadId } = await storeUpload(db, allBytes(), { userId, maxBytes });
  try {
    const stored = received.map(({ sha256: _sha256, ...file }) => ({ ...file, uploadId }));
    const sent = received.map(({ offset: _offset, ...file }) => file);
    const operation = { kind: "upload", files: stored, ...seen } as const;
    return await submitOperation(runner, sessionId, { input: describe(stored), operation, sent }, options);
  } finally {
    await discardUploads(db, [uploadId]);
  }
}
