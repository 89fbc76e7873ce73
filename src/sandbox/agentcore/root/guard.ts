import { type ChildProcessWithoutNullStreams, spawn, spawnSync } from "node:child_process";
import { chmodSync, chownSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { GUEST_PROGRAM, GUEST_UID, WORKSPACE_DIR } from "../../../core/layout.js";
import { guestEnv } from "../../environment.js";
import { INTERPRETER } from "../../programs.js";
import { type GuestLaunch, IMAGE_ENV_FILE } from "../wire.js";

/** The image again, read-only, with the writable folders mounted on it. */
const VIEW = "/run/computer";

const SHARED_MEMORY = { path: "/dev/shm", bytes: 64 * 2 ** 20, mode: "1777" };

const ROOT_ENV = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin" };

const DROP_PRIVILEGES = [
  ["prlimit", "--core=0:0"],
  ["setpriv", `--reuid=${GUEST_UID}`, `--regid=${GUEST_UID}`, "--clear-groups"],
  ["--no-new-privs", "--inh-caps=-all", "--bounding-set=-all"],
].flat();

/** Gives the reason if it could not be done: AWS does not say which capabilities a microVM's container has. */
function mountView(folders: GuestLaunch["folders"]): string | undefined {
  const commands = [
    `mkdir -p ${VIEW}`,
    `mount --rbind --make-rprivate / ${VIEW}`,
    `mount -o remount,bind,ro ${VIEW}`,
    ...[...folders, SHARED_MEMORY].map(({ path, bytes, mode }) => {
      const options = `nosuid,nodev,size=${bytes},mode=${mode},uid=${GUEST_UID},gid=${GUEST_UID}`;
      return `mount -t tmpfs -o ${options} tmpfs ${VIEW}${path}`;
    }),
    `chroot ${VIEW} true`,
  ];
  const { status, stderr } = spawnSync("/bin/sh", ["-ec", commands.join("\n")], { env: ROOT_ENV, encoding: "utf8" });
  return status === 0 ? undefined : stderr.split("\n")[0] || "mount failed";
}

/** Starts the guest, from which every command descends, as uid 1000 in /workspace with no way back to root. */
export function spawnGuest({ env, folders }: GuestLaunch): {
  child: ChildProcessWithoutNullStreams;
  unbounded: string | undefined;
} {
  for (const { path, mode } of folders) {
    mkdirSync(path, { recursive: true });
    chmodSync(path, mode);
    chownSync(path, GUEST_UID, GUEST_UID);
  }
  const unbounded = mountView(folders);
  const imageEnv = JSON.parse(readFileSync(IMAGE_ENV_FILE, "utf8")) as string[];
  const variables = Object.entries(guestEnv(imageEnv, env)).map(([name, value]) => `${name}=${value}`);
  const [program = "", ...args] = [
    // The kernel also denies user namespaces, and the capabilities that come with them, to a process in a chroot.
    ...(unbounded ? [] : ["chroot", VIEW]),
    ...DROP_PRIVILEGES,
    // Only now, or a PATH or LD_PRELOAD among them would choose what root runs.
    ...["env", "-i", "-C", WORKSPACE_DIR, ...variables],
    ...[INTERPRETER, GUEST_PROGRAM],
  ];
  const child = spawn(program, args, { env: ROOT_ENV, detached: true });
  try {
    // When memory runs out, the kernel is to pick any process but this server, which can say what happened.
    writeFileSync(`/proc/${child.pid}/oom_score_adj`, "500");
  } catch {
    // It has ended already, which is reported in its own right.
  }
  return { child, unbounded };
}
