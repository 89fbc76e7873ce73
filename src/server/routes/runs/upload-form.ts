import { z } from "zod";
import { type ParsedFile, parseFiles } from "../../../agents/inputs/upload.js";
import { parse } from "../../../core/parse.js";
import { type ManifestEntry, manifestEntrySchema } from "../../../wire/uploads.js";
import type { Allowance } from "../../http/allowance.js";
import { parseJson } from "../../http/body.js";
import { parsingCost } from "../../http/receive.js";
import { HttpError, quoted } from "../../http/responses.js";
import type { FormPart, FormReader } from "./form-reader.js";

/** The piece that is being filled, the one that is being written, and the driver's copy of that. */
export const STORING_BYTES = 3 << 20;
const MAX_MANIFEST_BYTES = 2 << 20;
/** One of up to this size fits in what is held for storing. */
const SMALL_MANIFEST_BYTES = 32 << 10;

/** A file as the library takes it. */
export function fileOf(entry: ManifestEntry, content: AsyncIterable<Uint8Array>): unknown {
  const { path, extract, strip_components: stripComponents, if_version: ifVersion, executable } = entry;
  return { path, content, extract, stripComponents, ifVersion, executable };
}

const refusal = (detail: string): HttpError => new HttpError(400, { detail, error_type: "invalid_request" });

async function readManifest({ content }: FormPart, memory: Allowance): Promise<ManifestEntry[]> {
  const pieces: Uint8Array[] = [];
  let size = 0;
  for await (const piece of content) {
    if (size <= SMALL_MANIFEST_BYTES && size + piece.length > SMALL_MANIFEST_BYTES) {
      // Lets go first: uploads that each held some and waited for more would wait for one another.
      memory.keepOnly(0);
      await memory.hold(STORING_BYTES + parsingCost(MAX_MANIFEST_BYTES));
    }
    size += piece.length;
    if (size > MAX_MANIFEST_BYTES)
      throw new HttpError(
        413,
        `The manifest is larger than ${MAX_MANIFEST_BYTES} bytes. Send the files as an archive.`,
      );
    pieces.push(piece);
  }
  memory.keepOnly(STORING_BYTES + parsingCost(size));
  const decode = (bytes: Buffer): string => new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  const manifest = parseJson(Buffer.concat(pieces), decode, (problem) => refusal(`The manifest ${problem}.`));
  return parse(z.array(manifestEntrySchema), manifest, "invalid_request", "The manifest");
}

function asFile(part: FormPart): FormPart {
  if (part.name === "files") return part;
  const layout = 'It takes a "manifest", if any, and then "files". All else goes in the query.';
  throw refusal(`The form has a field ${quoted(part.name)} in the wrong place. ${layout}`);
}

/**
 * A form's files, each to be read before the next is asked for. `shared` has the query's options, and its `path` is a
 * folder. A manifest is checked whole before any file is read.
 */
export async function* filesInForm(
  form: FormReader,
  { path: folder, ...shared }: Partial<ManifestEntry>,
  memory: Allowance,
): AsyncGenerator<ParsedFile> {
  const placed = (path: string): string => (folder === undefined ? path : `${folder}/${path}`);
  let part = await form.next();
  if (part?.name !== "manifest") {
    for (; part; part = await form.next()) {
      const { filename, content } = asFile(part);
      if (!filename)
        throw refusal("A file has no name. Give it one, or send a manifest. With curl, use -F files=@name.");
      yield* parseFiles([fileOf({ ...shared, path: placed(shared.extract ? "." : filename) }, content)]);
    }
    return;
  }

  const manifest = await readManifest(part, memory);
  const mismatch = (how: string): HttpError =>
    refusal(`The form has ${how} files than the ${manifest.length} in its manifest, so nothing was added.`);
  async function* nextContent(): AsyncGenerator<Uint8Array> {
    const next = await form.next();
    if (!next) throw mismatch("fewer");
    yield* asFile(next).content;
  }
  yield* parseFiles(manifest.map((entry) => fileOf({ ...shared, ...entry, path: placed(entry.path) }, nextContent())));
  if (await form.next()) throw mismatch("more");
}
