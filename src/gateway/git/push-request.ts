import { isUtf8 } from "node:buffer";
import type { IncomingMessage } from "node:http";
import { systemCodeOf } from "../../core/errors.js";
import { FLUSH, GitProtocolError, PacketReader, packet } from "./pkt-line.js";
import { bodyOf, contentOf } from "./request-body.js";

export interface RefUpdate {
  oldId: string;
  newId: string;
  ref: string;
}

/** What a push says before its pack. */
export interface ParsedPush {
  /** None in the probe that git sends before a large push. */
  updates: RefUpdate[];
  capabilities: string[];
  /** The request, written anew from what was understood of it, so that no server can read it another way. */
  body: AsyncIterable<Buffer>;
  /** Of `body`, if the client gave one. */
  length: number | undefined;
}

const MAX_UPDATES = 1000;
const MAX_REF_BYTES = 1024;
const MAX_COMMAND_BYTES = 2 * 2 ** 20;

/**
 * All that a push may use. Not `push-options`, with which some servers merge into another branch, nor `push-cert`, which
 * puts the refs into a signed text.
 */
export const PUSH_CAPABILITY =
  /^(report-status(-v2)?|delete-refs|side-band-64k|quiet|atomic|ofs-delta|no-thin|(object-format|agent)=[!-~]{1,200})$/;

const ID = "[\\da-f]{40}|[\\da-f]{64}";
const UPDATE = new RegExp(`^(${ID}) (${ID}) ([^\\0\\n]+)(?:\\0([ -~]*))?\\n?$`);
const SHALLOW = new RegExp(`^shallow (${ID})\\n?$`);

/** By the rules of `git check-ref-format`. An operator's test of a prefix would pass `refs/heads/bot/../main`. */
export const isWholeRef = (ref: string): boolean =>
  ref.startsWith("refs/") &&
  Buffer.byteLength(ref) <= MAX_REF_BYTES &&
  !/[\p{Cc}\p{Cs} ~^:?*[\\]|\.\.|@\{|\/[/.]|\.lock(\/|$)|[/.]$/u.test(ref);

export const isDeletion = ({ newId }: RefUpdate): boolean => /^0+$/.test(newId);

async function readLine(reader: PacketReader): Promise<string | undefined> {
  const data = await reader.next().catch((error: unknown) => {
    throw systemCodeOf(error)?.startsWith("Z_") ? new GitProtocolError("it is not valid gzip") : error;
  });
  if (reader.consumed > MAX_COMMAND_BYTES) throw new GitProtocolError("its commands take more than 2 MiB");
  if (data && !isUtf8(data)) throw new GitProtocolError("a ref's name is not UTF-8");
  return data?.toString();
}

/** Reads up to the pack, and no further. Throws a {@link GitProtocolError} that says what is wrong with it. */
export async function readPush(request: IncomingMessage): Promise<ParsedPush> {
  const given = bodyOf(request);
  const reader = new PacketReader(contentOf(given));
  const shallow: Buffer[] = [];
  const updates: RefUpdate[] = [];
  let capabilities: string[] = [];
  for (let line = await readLine(reader); line !== undefined; line = await readLine(reader)) {
    const boundary = SHALLOW.exec(line)?.[1];
    if (boundary) {
      shallow.push(packet(`shallow ${boundary}\n`));
      continue;
    }
    if (line.startsWith("push-cert")) throw new GitProtocolError("it is signed. Push with --no-signed");
    const [, oldId = "", newId = "", ref, named = ""] = UPDATE.exec(line) ?? [];
    if (!ref) throw new GitProtocolError("it is not in git's protocol");
    if (Buffer.byteLength(ref) > MAX_REF_BYTES) throw new GitProtocolError("a ref's name is over 1,024 bytes");
    if (updates.length === 0) capabilities = named.split(" ");
    if (updates.push({ oldId, newId, ref }) > MAX_UPDATES) throw new GitProtocolError("it has more than 1,000 refs");
  }
  const known = [...new Set(capabilities.filter((name) => PUSH_CAPABILITY.test(name)))].slice(0, 16).join(" ");
  const commands = updates.map(({ oldId, newId, ref }, at) =>
    packet(`${oldId} ${newId} ${ref}`, at === 0 ? `\0 ${known}` : ""),
  );
  const head = Buffer.concat([...shallow, ...commands, FLUSH]);
  async function* body(): AsyncGenerator<Buffer> {
    yield head;
    yield* reader.rest();
  }
  const length =
    given.isZipped || given.length === undefined ? undefined : given.length - reader.consumed + head.length;
  return { updates, capabilities, body: body(), length };
}
