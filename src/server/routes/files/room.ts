import { largestCheckpoint } from "../../../checkpoint/load.js";
import type { AdmittedCall } from "../../http/route.js";

const MIB = 2 ** 20;
/** An object's record in its segment's index, its row in the table made from that, and its part of a tree. */
const ENTRY_BYTES = 200;

/** By kind of read: how many checkpoints it opens, the file data that it caches of each, and what else it keeps. */
const READS = {
  /** Trees alone. */
  listing: { readers: 1, cached: 0, own: MIB },
  /** One file, whose blocks are dropped as they are passed. */
  file: { readers: 1, cached: 6 * MIB, own: MIB },
  /** Many files: a search or an archive. */
  contents: { readers: 1, cached: 20 * MIB, own: 2 * MIB },
  /** Both texts of a file are compared in memory. */
  diff: { readers: 2, cached: 20 * MIB, own: 16 * MIB },
};

export type FileRead = keyof typeof READS;

/** Waits until the replica has room to read a session's files in this way, which it keeps until the answer is sent. */
export async function holdForReading({ sql, memory }: AdmittedCall, sessionId: string, read: FileRead): Promise<void> {
  const { readers, cached, own } = READS[read];
  const { bytes, entries } = await largestCheckpoint(sql, sessionId);
  await memory.hold(own + readers * (entries * ENTRY_BYTES + Math.min(bytes, cached)));
}
