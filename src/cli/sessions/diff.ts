import type { ChangedFile } from "../../checkpoint/files/changes.js";
import type { DiffOptions } from "../../components/files/options.js";
import type { DatabaseFlags } from "../database.js";
import { printable } from "../terminal.js";
import { oneLine, toStandardOutput, withSession } from "./open.js";

export interface DiffFlags extends DatabaseFlags, Omit<DiffOptions, "runId" | "signal"> {
  nameStatus?: boolean;
}

async function* asLines(changes: AsyncIterable<ChangedFile>): AsyncGenerator<string> {
  for await (const { change, path } of changes) yield printable(`${change[0]?.toUpperCase()}\t${oneLine(path)}\n`);
}

async function* asPrintable(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const piece of pieces) yield printable(decoder.decode(piece, { stream: true }));
}

export function diffCommand(id: string, run: string | undefined, flags: DiffFlags): Promise<void> {
  return withSession(id, flags, async ({ session, turn }) => {
    const { path, includeIgnored, includeUploads } = flags;
    const ends = { runId: await turn(run), from: await turn(flags.from), to: await turn(flags.to) };
    const options = { ...ends, path, includeIgnored, includeUploads };
    if (flags.nameStatus) return toStandardOutput(asLines(session.changes(options)));
    // Only a terminal is spared the exact bytes.
    await toStandardOutput(process.stdout.isTTY ? asPrintable(session.diff(options)) : session.diff(options));
  });
}
