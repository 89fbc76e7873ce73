import { z } from "zod";
import { GUEST_PROGRAM, GUEST_UID, WORKSPACE_DIR } from "../core/layout.js";
import { parse } from "../core/parse.js";
import { GUEST_ACCOUNT } from "./accounts.js";
import { guestEnv } from "./environment.js";
import { type SandboxOptions, sandboxOptionsShape, writableDirs } from "./limits.js";
import { guestFiles } from "./local/host-files.js";
import { INTERPRETER } from "./programs.js";

/**
 * What a provider has to set up for the guest, the program of turnhold's that runs in every computer.
 *
 * @example
 * const { command, cwd, env, uid }: ComputerLayout = computerLayout();
 */
export interface ComputerLayout {
  /** Starts the guest, as the child of init in a pid namespace of its own. Put Node 20.19 or later at the first path. */
  command: [interpreter: string, guest: string];
  cwd: string;
  /** The guest's whole environment. Add nothing of the host's. */
  env: Record<string, string>;
  /** The user and group of every process. */
  uid: number;
  /** That user's line in /etc/passwd and in /etc/group. */
  account: { passwd: string; group: string };
  /** Empty, writable and that user's own. Programs in them must run. `mode` is in octal. */
  folders: { path: string; bytes: number; mode: string }[];
  /** Read-only at `target`: this machine's guest and harnesses. An image from `turnhold image build` has its own. */
  files: ({ target: string } & ({ source: string } | { link: string }))[];
}

/**
 * Describes the inside of a computer, for those who write a provider. Throws `invalid_settings` for a bad option.
 *
 * @example
 * const { folders } = computerLayout({ workspaceBytes: 2 ** 30 });
 * const mounts = folders.map(({ path, bytes }) => `--tmpfs=${path}:exec,size=${bytes}`);
 */
export function computerLayout(options: SandboxOptions = {}): ComputerLayout {
  const settings = parse(z.strictObject(sandboxOptionsShape), options, "invalid_settings", "Invalid sandbox options");
  return {
    command: [INTERPRETER, GUEST_PROGRAM],
    cwd: WORKSPACE_DIR,
    env: guestEnv([], settings.env),
    uid: GUEST_UID,
    account: { ...GUEST_ACCOUNT },
    folders: writableDirs(settings),
    files: guestFiles(),
  };
}
