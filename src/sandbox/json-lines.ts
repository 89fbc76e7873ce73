import type { z } from "zod";
import { misbehaved } from "../protocol/mux/frames.js";
import { parse } from "../protocol/parse.js";

const NEWLINE = 0x0a;

/** Deep enough for any real tool call, and far short of what overflows the stack of JSON.stringify or Postgres. */
const MAX_DEPTH = 200;

function isShallow(value: unknown, depth: number): boolean {
  if (typeof value !== "object" || value === null) return true;
  return depth > 0 && Object.values(value).every((child) => isShallow(child, depth - 1));
}

export function parseGuestJson<Schema extends z.ZodType>(schema: Schema, bytes: Buffer): z.output<Schema> {
  let value: unknown;
  try {
    value = JSON.parse(bytes.toString());
  } catch {
    throw misbehaved("sent something that is not JSON");
  }
  if (!isShallow(value, MAX_DEPTH)) throw misbehaved("sent a message that is nested too deeply");
  return parse(schema, value, "guest_misbehaved", "The program in the computer sent a malformed message");
}

/** Reads a guest's reply as one message a line, holding no more than `maxLineBytes` of it. */
export async function* jsonLines<Schema extends z.ZodType>(
  reply: AsyncIterable<Buffer>,
  schema: Schema,
  maxLineBytes: number,
): AsyncGenerator<z.output<Schema>> {
  let parts: Buffer[] = [];
  let size = 0;
  for await (const chunk of reply) {
    for (let start = 0; start < chunk.length; ) {
      const newline = chunk.indexOf(NEWLINE, start);
      const end = newline < 0 ? chunk.length : newline;
      parts.push(chunk.subarray(start, end));
      size += end - start;
      if (size > maxLineBytes) throw misbehaved(`sent a message of more than ${maxLineBytes} bytes`);
      start = end + 1;
      if (newline < 0) break;
      yield parseGuestJson(schema, Buffer.concat(parts));
      parts = [];
      size = 0;
    }
  }
  if (size > 0) throw misbehaved("sent half a message");
}
