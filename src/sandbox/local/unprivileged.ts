import { realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { TurnholdError } from "../../core/errors.js";

const NOBODY = 65534;
const STAGE = "/dev/shm";

/** Who computers run as on the host. Never root: a user namespace would disguise uid 0, but leave it root's files. */
export function hostUid(): number {
  return process.geteuid?.() || NOBODY;
}

// Runs as root in a mount namespace of its own, and becomes bubblewrap, so that no process stands in between.
const STAGE_AND_DROP = `
set -e
cd ${STAGE}
mount -t tmpfs -o mode=755,size=64k tmpfs ${STAGE}
index=0
while [ "$1" != -- ]; do
  if [ -d "$1" ]; then mkdir ${STAGE}/$index; else : > ${STAGE}/$index; fi
  mount --no-canonicalize --rbind "$1" ${STAGE}/$index
  index=$((index + 1))
  shift
done
cd /
exec setpriv --reuid ${NOBODY} --regid ${NOBODY} --clear-groups "$@"`;

/** Starts bubblewrap as {@link hostUid}, and lets it reach files that lie under a closed folder such as /root. */
export class Unprivileged {
  readonly #isRoot = process.geteuid?.() === 0;
  readonly #staged: string[] = [];

  /** The path at which the command will find `source`. */
  reach(source: string): string {
    const path = realpathSync(source);
    if (!this.#isRoot) return path;
    if (!permits(path, 0o4)) {
      throw new TurnholdError(
        "sandbox_unavailable",
        `Under root, computers run as the user nobody, who may not read ${path}. Run: chmod -R a+rX ${path}`,
      );
    }
    // The stage hides what lies under it, which is then reached only from the script's working folder.
    if (path.startsWith(`${STAGE}/`)) return `${STAGE}/${this.#staged.push(`.${path.slice(STAGE.length)}`) - 1}`;
    for (let dir = dirname(path); dir !== "/"; dir = dirname(dir)) {
      if (!permits(dir, 0o1)) return `${STAGE}/${this.#staged.push(path) - 1}`;
    }
    return path;
  }

  /** Call this after every {@link reach}. */
  command(program: string, args: string[]): { file: string; args: string[]; uid?: number; gid?: number } {
    if (!this.#isRoot) return { file: program, args };
    if (this.#staged.length === 0) return { file: program, args, uid: NOBODY, gid: NOBODY };
    return {
      file: "unshare",
      args: ["--mount", "sh", "-c", STAGE_AND_DROP, "sh", ...this.#staged, "--", program, ...args],
    };
  }
}

function permits(path: string, bit: number): boolean {
  const { mode, uid, gid } = statSync(path);
  const shift = uid === NOBODY ? 6 : gid === NOBODY ? 3 : 0;
  return ((mode >> shift) & bit) !== 0;
}
