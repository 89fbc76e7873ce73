import type { DatabaseFlags } from "../database.js";
import { withSession } from "./open.js";
import { printFiles } from "./print.js";

export interface FilesFlags extends DatabaseFlags {
  at: string;
}

export function filesCommand(id: string, path: string, flags: FilesFlags): Promise<void> {
  return withSession(id, flags, async ({ session, turn }) => {
    const at = await turn(flags.at);
    const named = await session.stat(path, { at });
    await printFiles(named.type === "directory" ? session.list(path, { at }) : [named]);
  });
}
