import type { z } from "zod";
import { excessIn } from "../core/json-shape.js";
import { parse } from "../core/parse.js";
import { misbehaved } from "../guest/protocol/mux/frames.js";

const NEWLINE = 0x0a;

export function parseGuestJson<Schema extends z.ZodType>(schema: Schema, bytes: Buffer): z.output<Schema> {
  const excess = excessIn(bytes);
  if (excess) throw misbehaved(`sent a message that ${excess}`);
  let value: unknown;
  try {
    value = JSON.parse(bytes.toString());
  } catch {
    throw misbehaved("sent something that is not JSON");
  }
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
