import { readdir, stat } from "node:fs/promises";
import { basename, join, resolve } from "node:path";
import { TurnholdError } from "../core/errors.js";
import { MAX_UPLOAD_FILES } from "../core/workspace.js";
import type { AgentClientFlags, FileToUpload } from "./agent-client.js";
import { withAgentClient } from "./choose-agent.js";
import { openFile } from "./inputs.js";
import { cancellable } from "./interrupt.js";
import { EXIT_CODES } from "./outcome.js";
import { complain, count, print } from "./terminal.js";

export interface UploadFlags extends AgentClientFlags {
  session: string;
  to: string;
  extract?: boolean;
  ifVersion?: string;
}

const refusal = (message: string): TurnholdError => new TurnholdError("invalid_request", message);

interface LocalFile {
  path: string;
  /** Its path in the workspace, below `--to`. */
  name: string;
}

async function filesInFolder(folder: LocalFile): Promise<LocalFile[]> {
  const found: LocalFile[] = [];
  for (const entry of await readdir(folder.path, { withFileTypes: true })) {
    const each = { path: join(folder.path, entry.name), name: `${folder.name}/${entry.name}` };
    // Following it could send what lies outside the folder.
    if (entry.isSymbolicLink()) throw refusal(`${each.path} is a link. Pack the folder with tar, and use --extract.`);
    for (const file of entry.isDirectory() ? await filesInFolder(each) : [each]) found.push(file);
  }
  return found;
}

async function filesAt(path: string, extract = false): Promise<LocalFile[]> {
  const given = { path, name: basename(resolve(path)) };
  if (extract || !(await stat(path).catch(() => undefined))?.isDirectory()) return [given];
  const found = await filesInFolder(given);
  if (found.length === 0) throw refusal(`${path} has no files in it.`);
  return found;
}

/** Adds files to a session's workspace. Resolves with the exit code. */
export async function uploadCommand(paths: string[], flags: UploadFlags): Promise<number> {
  const { session, to, extract, ifVersion } = flags;
  const found = (await Promise.all(paths.map((path) => filesAt(path, extract)))).flat();
  if (found.length > MAX_UPLOAD_FILES)
    throw refusal(`That is over ${MAX_UPLOAD_FILES} files. Pack them as a tar or zip file, and use --extract.`);
  if (found.length > 1 && !["absent", "any", undefined].includes(ifVersion))
    throw refusal("A version is one file's. Upload each with its own --if-version.");
  const names = new Set<string>();
  const files: FileToUpload[] = [];
  for (const { path, name } of found) {
    if (names.has(name) && !extract) throw refusal(`Two files are named ${name}. Upload each with its own --to.`);
    names.add(name);
    const content = await openFile(path, "the path of a file or a folder on this machine");
    // Never false: a copy that lost its mode on the way here must not take it from the workspace's.
    const executable = !extract && (await stat(path)).mode & 0o100 ? true : undefined;
    files.push({ path: extract ? to : `${to}/${name}`, content, extract, ifVersion, executable });
  }
  return withAgentClient({ ...flags, warmSeconds: 0, callsModel: false }, (agent) =>
    cancellable(async (signal) => {
      const { status, error_type, content, changed_file_count = 0 } = await agent.upload(session, files, signal);
      if (error_type) complain(`${error_type}: ${String(content).replace("ifVersion", "--if-version")}`);
      if (status === "COMPLETED") print(`Session ${session}: ${count(changed_file_count, "file")} changed.`);
      return EXIT_CODES[status];
    }),
  );
}
