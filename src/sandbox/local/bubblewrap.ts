import { type ChildProcess, spawn } from "node:child_process";
import { accessSync, constants, realpathSync } from "node:fs";
import type { Socket } from "node:net";
import { delimiter, dirname, isAbsolute, join, relative } from "node:path";
import { cacheDir } from "../../core/folders.js";
import { GUEST_UID, WORKSPACE_DIR } from "../../core/layout.js";
import { guestEnv, SYSTEM_PATH } from "../environment.js";
import { MIB, writableDirs } from "../limits.js";
import { INTERPRETER } from "../programs.js";
import { etcFolder } from "./etc-folder.js";
import { chosenFiles, type HostMount, nodeFiles, systemFiles } from "./host-files.js";
import type { LocalSettings } from "./options.js";
import { Unprivileged } from "./unprivileged.js";

const ISOLATION = [
  ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-net", "--unshare-cgroup-try"],
  // In a user namespace of its own making, the agent would have every capability again.
  ["--disable-userns", "--cap-drop", "ALL", "--uid", `${GUEST_UID}`, "--gid", `${GUEST_UID}`],
  ["--new-session", "--die-with-parent", "--hostname", "computer", "--clearenv"],
].flat();

/** After stdin, stdout and stderr. */
const INFO_FD = 3;
const OPTIONS_FD = 4;

export function findBubblewrap(): string | undefined {
  const dirs = [...(process.env.PATH ?? "").split(delimiter), join(cacheDir(), "conda", "bin")];
  for (const dir of dirs.filter((each) => isAbsolute(each))) {
    try {
      accessSync(join(dir, "bwrap"), constants.X_OK);
      return realpathSync(join(dir, "bwrap"));
    } catch {
      // Not in this folder.
    }
  }
  return undefined;
}

export interface BubblewrapLaunch {
  bwrap: string;
  settings: LocalSettings;
  /** Shown besides the system, Node and `readOnlyPaths`. */
  files: HostMount[];
  nodeArgs: string[];
  /** Bubblewrap's own environment on the host, which is not passed on. */
  hostEnv?: Record<string, string>;
}

export interface Launched {
  child: ChildProcess;
  stdin: Socket;
  stdout: Socket;
  stderr: Socket;
  /** Bubblewrap's JSON about the namespace's first process. It ends empty if there never was one. */
  info: Socket;
}

/** Starts Node in a new sandbox. */
export function launch({ bwrap, settings, files, nodeArgs, hostEnv }: BubblewrapLaunch): Launched {
  const user = new Unprivileged();
  const node = nodeFiles();
  const path = [...new Set([dirname(node.program), ...SYSTEM_PATH.split(":")])].join(":");
  const env = guestEnv([`PATH=${path}`], settings.env);
  const scripts: string[] = [];
  const show = (shown: HostMount): string[] => {
    if ("link" in shown) return ["--symlink", shown.link, shown.target];
    if ("blank" in shown) return ["--dev-bind", "/dev/null", shown.target];
    if ("script" in shown)
      return ["--perms", "0755", "--file", `${OPTIONS_FD + scripts.push(shown.script)}`, shown.target];
    return "source" in shown ? ["--ro-bind", user.reach(shown.source), shown.target] : ["--tmpfs", shown.target];
  };
  const shown = [...systemFiles(), ...node.files, ...files, ...chosenFiles(settings.readOnlyPaths)];
  const writable = [...writableDirs(settings), { path: "/dev/shm", bytes: 64 * MIB, mode: "1777" }];
  // Bubblewrap makes each of these a tmpfs that the guest owns, with no bound.
  const sealed = ["/dev", ...shown.flatMap((each) => ("empty" in each ? each.target : [])), "/"];
  const options = [
    ...ISOLATION,
    ...["--info-fd", `${INFO_FD}`, "--proc", "/proc", "--dev", "/dev"],
    ...writable.flatMap(({ path, bytes, mode }) => ["--perms", mode, "--size", `${bytes}`, "--tmpfs", path]),
    ...show({ target: "/etc", source: etcFolder(shown) }),
    ...shown.flatMap(show),
    ...sealed.flatMap((path) => ["--remount-ro", path]),
    ...Object.entries(env).flatMap(([name, value]) => ["--setenv", name, value]),
    ...["--chdir", WORKSPACE_DIR],
  ];

  // With its prefix, because conda's bubblewrap loads a library from ../lib.
  const prefix = dirname(dirname(bwrap));
  const program = bwrap.startsWith("/usr/") ? bwrap : join(user.reach(prefix), relative(prefix, bwrap));
  // Options go through a pipe: on the command line, every user of the machine could read `env`.
  const { file, args, uid, gid } = user.command(program, ["--args", `${OPTIONS_FD}`, INTERPRETER, ...nodeArgs]);
  const inputs = [options.map((option) => `${option}\0`).join(""), ...scripts];
  const child = spawn(file, args, {
    uid,
    gid,
    cwd: "/",
    env: { ...hostEnv, PATH: SYSTEM_PATH },
    // Out of the terminal's process group: Ctrl-C is for the host to act on.
    detached: true,
    stdio: Array(OPTIONS_FD + inputs.length).fill("pipe"),
  });
  // Node leaves `stdio` unset when it has run out of file descriptors, and reports that through 'error'.
  if (!child.stdio) {
    child.on("error", () => {});
    throw new Error("too many open files");
  }
  const [stdin, stdout, stderr, info, ...pipes] = child.stdio as unknown as [
    Socket,
    Socket,
    Socket,
    Socket,
    ...Socket[],
  ];
  // A broken pipe means that bubblewrap has exited, which its status and stderr explain.
  for (const pipe of [stdin, stdout, stderr, info, ...pipes]) pipe.on("error", () => {});
  for (const [index, pipe] of pipes.entries()) pipe.end(inputs[index] ?? "", () => pipe.destroy());
  return { child, stdin, stdout, stderr, info };
}
