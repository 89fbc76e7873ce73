import { posix } from "node:path";
import { z } from "zod";
import { HOME_DIR, PROGRAM_DIR, RUNTIME_DIR, SCRATCH_DIR, WORKSPACE_DIR } from "../../core/layout.js";
import { type AllowedHosts, networkSchema, type SandboxOptions, sandboxOptionsShape } from "../limits.js";

/**
 * @example
 * const options: LocalSandboxOptions = { readOnlyPaths: ["/opt/go"], workspaceBytes: 2 ** 30 };
 */
export interface LocalSandboxOptions extends SandboxOptions {
  /**
   * More of the host's files or folders to show, read-only and at the same paths, such as a toolchain. The agent can
   * read all that is in them, and can connect to a Unix socket among it.
   */
  readOnlyPaths?: string[];
  /** Default `"none"`; the harness reaches its model all the same. `{ allow }` adds a proxy to the hosts listed. */
  network?: "none" | AllowedHosts;
}

const RESERVED = [WORKSPACE_DIR, RUNTIME_DIR, HOME_DIR, PROGRAM_DIR, "/proc", "/dev", "/etc/passwd"];

const holds = (dir: string, path: string): boolean => `${path}/`.startsWith(dir === "/" ? dir : `${dir}/`);

const hostPath = z
  .string()
  .regex(/^\/[^\0]*$/, "must be an absolute path")
  .transform((path) => posix.resolve(path))
  .refine(
    (path) => !RESERVED.some((reserved) => holds(path, reserved) || holds(reserved, path)),
    `must not hold or lie in any of ${RESERVED.join(", ")}`,
  )
  .refine((path) => path !== SCRATCH_DIR, `must not be ${SCRATCH_DIR} itself, which is the computer's own`);

/** @internal */
export const localOptionsSchema = z.strictObject({
  ...sandboxOptionsShape,
  readOnlyPaths: z.array(hostPath).default([]),
  network: networkSchema("none").default("none"),
});

/** @internal */
export type LocalSettings = Required<LocalSandboxOptions>;
