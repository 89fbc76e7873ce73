import { PROGRAM_DIR } from "../core/layout.js";

// Agents stop their servers with `pkill -f node`. So no program of turnhold's is started by a path with "node" in it.

/** A link to Node. Init's command line holds this path for as long as the computer lives. */
export const INTERPRETER = `${PROGRAM_DIR}/interpreter`;

/** The harness packages. A harness starts its helpers by their real paths. */
export const PACKAGES_DIR = `${PROGRAM_DIR}/packages`;
/** A link to {@link PACKAGES_DIR}, through which Node finds them. */
export const PACKAGES_LINK = `${PROGRAM_DIR}/node_modules`;

/** On PATH, before the system's programs. */
export const WRAPPERS_DIR = `${PROGRAM_DIR}/bin`;

/** A link to the real program, where there is one. */
export const COREPACK = `${PROGRAM_DIR}/corepack`;

/** `corepack enable` writes beside corepack itself, which is read-only, and no variable changes that. */
export const COREPACK_WRAPPER = `#!/bin/sh
case "$1 $*" in
  *--install-directory*) ;;
  "enable "* | "disable "*) mkdir -p "$HOME/.local/bin" && set -- "$@" --install-directory "$HOME/.local/bin" ;;
esac
exec ${COREPACK} "$@"
`;

export const WHY_PERL = "A restore needs it to set the times of files.";
/** Arguments of Node that fail without Perl. Tried beforehand, since a session's first turn restores nothing. */
export const TRY_PERL = ["--eval", 'require("node:child_process").execFileSync("perl", ["-e", "1"])'];
