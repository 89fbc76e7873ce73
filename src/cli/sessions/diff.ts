import type { DiffOptions } from "../../agents/files/options.js";
import type { DatabaseFlags } from "../database.js";
import { withSession } from "./open.js";
import { printChanges, printPatch } from "./print.js";

export interface DiffFlags extends DatabaseFlags, Omit<DiffOptions, "runId" | "signal"> {
  nameStatus?: boolean;
}

export function diffCommand(id: string, run: string | undefined, flags: DiffFlags): Promise<void> {
  return withSession(id, flags, async ({ session, turn }) => {
    const { path, includeIgnored, includeUploads } = flags;
    const ends = { runId: await turn(run), from: await turn(flags.from), to: await turn(flags.to) };
    const options = { ...ends, path, includeIgnored, includeUploads };
    await (flags.nameStatus ? printChanges(session.changes(options)) : printPatch(session.diff(options)));
  });
}
