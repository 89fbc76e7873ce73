/** Where things are inside every computer, whatever its provider. */

/** The agent's files. A tmpfs; all of it is checkpointed. */
export const WORKSPACE_DIR = "/workspace";

/** Relative to the workspace. A run's attachments are in a folder below it that is named for the run. */
export const UPLOADS_PATH = ".turnhold/uploads";

/** Relative to the workspace. What a turn writes below it appears on its run. */
export const OUTPUTS_PATH = "outputs";

/** Holds a state folder for each harness. A tmpfs apart from HOME, so that a package cache cannot cut a transcript short. */
export const RUNTIME_DIR = "/runtime";

/** A tmpfs of its own, so that `rm -rf /tmp/*` cannot reach it. */
export const HOME_DIR = "/home/agent";

/**
 * What a new HOME has. npm makes the first whenever it runs, which in a service would be an edit. Without the others,
 * `npm ls -g` fails until something has been installed.
 */
export const HOME_FOLDERS = [".npm", ".local", ".local/lib"];

/**
 * Folders of HOME that a package manager or compiler fills again by itself, and that nothing installed runs from.
 * Not `.m2`, `.yarn/berry` or the rest of `.cache`: those hold the only copy of some things, such as browsers.
 */
export const PACKAGE_CACHES = [
  ...[".npm/_cacache", ".cache/yarn", ".cache/pnpm", ".cache/node-gyp", ".bun/install/cache"],
  ...[".cache/pip", ".cache/uv", ".cache/pipenv", ".cache/pypoetry/cache", ".cache/pypoetry/artifacts"],
  ...[".cache/go-build", "go/pkg/mod", ".cargo/registry", ".gradle/caches", ".cache/composer", ".cache/ccache"],
] as const;

/** A tmpfs. Only the checkpoint of a paused turn holds it. */
export const SCRATCH_DIR = "/tmp";

/** Read-only: the guest, with the harness packages in `node_modules` beside it. */
export const PROGRAM_DIR = "/opt/turnhold";
export const GUEST_PROGRAM = `${PROGRAM_DIR}/guest.mjs`;

/** The user and group of every process in a computer. */
export const GUEST_UID = 1000;

/** Where HOME was in checkpoint format 1, and an empty folder in {@link RUNTIME_DIR} that marks a session begun in it. */
export const OLD_HOME_DIR = "/tmp/home";
export const OLD_HOME_MARK = "turnhold/old-home";

/** Both harnesses end a transcript's file name with the conversation's id. */
export function isTranscriptOf(fileName: string, nativeId: string): boolean {
  return fileName.endsWith(`${nativeId}.jsonl`);
}
