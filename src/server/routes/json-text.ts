import { collectBeforeCopying } from "../../core/garbage.js";
import { isLongerThan } from "../../core/json-size.js";
import type { Reserve } from "../../db/batches.js";
import { type Answering, PIECE_BYTES, streamedBody, WholeResponse } from "../http/responses.js";
import type { AdmittedCall } from "../http/route.js";

/** JSON in short pieces, so that an answer is never whole in memory, and a piece keeps no large value alive. */
export type JsonText = AsyncIterable<string>;

/** The driver's buffer, its text and the parsed value, of which the last two may take two bytes a character. */
const MEMORY_PER_STORED_BYTE = 5;
const UNCOUNTED_BYTES = 16 * 1024;

export function reserveFor({ memory }: Pick<AdmittedCall, "memory">): Reserve {
  return async (bytes) => {
    if (bytes <= UNCOUNTED_BYTES) return () => {};
    const release = await memory.hold(bytes * MEMORY_PER_STORED_BYTE);
    await collectBeforeCopying(bytes);
    return release;
  };
}

function* valueText(value: unknown): Generator<string> {
  if (!isLongerThan(value, PIECE_BYTES)) yield JSON.stringify(value) ?? "null";
  else if (typeof value === "string") {
    yield '"';
    // The halves of a character that is cut are written as escapes, which a parser joins again.
    for (let at = 0; at < value.length; at += PIECE_BYTES)
      yield JSON.stringify(value.slice(at, at + PIECE_BYTES)).slice(1, -1);
    yield '"';
  } else if (Array.isArray(value)) {
    for (const [at, element] of value.entries()) {
      yield at === 0 ? "[" : ",";
      yield* valueText(element);
    }
    yield "]";
  } else {
    yield* openObjectText(value as object);
    yield "}";
  }
}

/** An object that has at least one field, without its closing brace, so that more fields can follow. */
export function* openObjectText(object: object): Generator<string> {
  if (!isLongerThan(object, PIECE_BYTES)) return yield JSON.stringify(object).slice(0, -1);
  let before = "{";
  for (const [key, value] of Object.entries(object)) {
    if (value === undefined) continue;
    yield `${before}${JSON.stringify(key)}:`;
    yield* valueText(value);
    before = ",";
  }
}

/** One of the elements of {@link listText}. Each begins with a comma, as a piece of its own. */
export function* elementText(value: unknown): Generator<string> {
  yield ",";
  yield* valueText(value);
}

/** The elements without the first one's comma. For one element, that is its own JSON. */
export async function* joined(elements: JsonText): JsonText {
  let isFirst = true;
  for await (const piece of elements) {
    if (!isFirst) yield piece;
    isFirst = false;
  }
}

export async function* listText(elements: JsonText, before = "", after = ""): JsonText {
  yield `${before}[`;
  yield* joined(elements);
  yield `]${after}`;
}

/** A further field of an open object. */
export const listFieldText = (name: string, elements: JsonText): JsonText => listText(elements, `,"${name}":`);

export const pageText = (elements: JsonText, meta: object): JsonText =>
  listText(elements, '{"data":', `,"meta":${JSON.stringify(meta)}}`);

/** All but the last are at least `PIECE_BYTES` long. */
async function* bytesOf(text: JsonText): AsyncGenerator<Buffer, undefined> {
  let waiting = "";
  for await (const piece of text) {
    waiting += piece;
    if (waiting.length < PIECE_BYTES) continue;
    yield Buffer.from(waiting);
    waiting = "";
  }
  if (waiting) yield Buffer.from(waiting);
}

/** A short answer is sent whole. A long one is made as its client reads it, and a failure then breaks the connection. */
export async function jsonFrom(
  call: Answering,
  text: JsonText,
  { status = 200, headers: given }: { status?: number; headers?: Record<string, string> } = {},
): Promise<Response> {
  const headers = { "content-type": "application/json", ...given };
  const rest = bytesOf(text);
  const { value: first = Buffer.alloc(0) } = await rest.next();
  if (first.length < PIECE_BYTES) return new WholeResponse(first, status, headers);
  return new Response(await streamedBody(call, rest, { value: first }), { status, headers });
}
