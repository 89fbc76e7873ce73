import { resolve } from "node:path";
import { buffer } from "node:stream/consumers";
import { workspaceOptionSchema } from "../../agents/inputs/workspace-option.js";
import { NO_LIMITS } from "../../checkpoint/format/object.js";
import type { RunRequest } from "../../client/index.js";
import { TurnholdError } from "../../core/errors.js";
import type { WorkspaceProgress } from "../../core/git.js";
import { parse } from "../../core/parse.js";
import { isSameWorkspace, type WorkspaceOrigin, type WorkspaceSource } from "../../core/workspace.js";
import { accessTo } from "../../turn/repository-access.js";
import { packFolder, packRepository, patchPrefixOf } from "../../workspace/sources/folder.js";
import type { Inputs } from "../inputs.js";
import { gitTokenIn } from "../policy.js";
import { note, showStatus } from "../terminal.js";
import type { FoundServer } from "./client.js";

/** A folder goes in the request's body, which a server bounds far below this. */
const FOLDER_LIMITS = { ...NO_LIMITS, maxBytes: 2 ** 30 };
/** A server's default for `maxBodyBytes`. */
const ROOM_IN_A_REQUEST = {
  bytes: 32 * 2 ** 20,
  remedy: "The checkout has to fit one request to the running server. Stop that, and the CLI fetches them itself",
};

/** A session that was sent its files as an archive does not know where they came from, and no two packings are alike. */
function mayHaveBegunFrom(origin: WorkspaceOrigin, setup: string | undefined, begun: WorkspaceSource): boolean {
  return isSameWorkspace({ origin: begun.origin.type === "archive" ? begun.origin : origin, setup }, begun);
}

/**
 * With a server that the user did not name, `--repo` does as it would without one: it has their access, and may be
 * repeated. But an archive has no environment and nowhere to push to, so for those the server has to fetch it.
 */
export async function workspaceFields(
  { workspace, pushes }: Inputs & { pushes: boolean },
  found: FoundServer | undefined,
  signal: AbortSignal,
): Promise<Partial<RunRequest>> {
  if (!workspace) return {};
  const { repository, ref, setup, cache, refresh, folder, archive } = workspace;
  const url = found && repository && parse(workspaceOptionSchema, workspace, "invalid_request", "--repo").repository;
  const origin: WorkspaceOrigin | undefined = url
    ? { type: "repository", url, ref }
    : folder
      ? { type: "folder", path: resolve(folder) }
      : undefined;
  if (origin && found?.begunFrom && mayHaveBegunFrom(origin, setup, found.begunFrom)) {
    note("The session has begun, and goes on with its own files. --repo is not read again.");
    return {};
  }
  if (url && !cache && !pushes) {
    const tokenOf = gitTokenIn(process.env);
    const access = accessTo(url, { gitToken: async (asked) => tokenOf(asked), signal });
    const onProgress = ({ message }: WorkspaceProgress): void => showStatus(message);
    const options = { signal, onProgress, onWarning: note, room: async () => ROOM_IN_A_REQUEST };
    const checkout = packRepository({ url, ref }, access, FOLDER_LIMITS, options);
    return { workspace: { setup }, workspace_archive: new Blob([await buffer(checkout)]) };
  }
  const packed = folder && new Blob([await buffer(packFolder(folder, FOLDER_LIMITS, signal))]);
  const patch_prefix = folder && (await patchPrefixOf(folder, signal));
  return { workspace: { repository, ref, setup, cache, refresh, patch_prefix }, workspace_archive: packed || archive };
}

export function explainExcess(error: unknown): never {
  if (!(error instanceof TurnholdError) || error.status !== 413) throw error;
  const remedy = "--repo goes to a server in one request. For more, pack the files and use: turnhold upload --extract";
  throw new TurnholdError(error.code, `${error.message} ${remedy}`, { cause: error });
}
