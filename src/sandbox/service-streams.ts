import { addAbortSignal, type Duplex } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import { z } from "zod";
import { MAX_SERVICES } from "../core/service.js";
import { misbehaved } from "../guest/protocol/mux/frames.js";
import { type ProcessStatus, processStatusSchema } from "../guest/protocol/services.js";
import { jsonLines } from "./json-lines.js";

/** Reads what a guest says of its services, within bounds. Each function ends the stream that it is given. */

/** An agent's options may have gained services since a session declared its own. */
const statusesSchema = z.array(processStatusSchema).max(2 * MAX_SERVICES);
const MAX_STATUS_BYTES = 2 * 2 ** 20;
/** More than a guest keeps. */
const MAX_LOG_BYTES = 2 * 2 ** 20;

export async function readStatuses(stream: Duplex, signal: AbortSignal): Promise<ProcessStatus[]> {
  for await (const statuses of jsonLines(addAbortSignal(signal, stream), statusesSchema, MAX_STATUS_BYTES))
    return statuses;
  throw misbehaved("gave no status of its services");
}

/** What is not UTF-8 is replaced. A log that is followed has no end, and is read only as fast as it is taken. */
export async function* readLog(stream: Duplex, follow: boolean, signal: AbortSignal): AsyncGenerator<string> {
  const decoder = new StringDecoder();
  let bytes = 0;
  for await (const piece of addAbortSignal(signal, stream) as AsyncIterable<Buffer>) {
    bytes += piece.length;
    if (!follow && bytes > MAX_LOG_BYTES) throw misbehaved(`sent a log of more than ${MAX_LOG_BYTES} bytes`);
    const text = decoder.write(piece);
    if (text) yield text;
  }
  const rest = decoder.end();
  if (rest) yield rest;
}
