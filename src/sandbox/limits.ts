import { createHash } from "node:crypto";
import { z } from "zod";
import { egressListSchema } from "../core/egress-list.js";
import { HOME_DIR, RUNTIME_DIR, SCRATCH_DIR, WORKSPACE_DIR } from "../core/layout.js";
import { FIXED_ENV } from "./environment.js";

export const MIB = 2 ** 20;
export const GIB = 2 ** 30;

/**
 * The options that every sandbox takes. All four folders are held in memory, and use only what is written.
 *
 * @example
 * const options: SandboxOptions = { env: { CI: "1" }, workspaceBytes: 8 * 2 ** 30 };
 */
export interface SandboxOptions {
  /** Variables for every process in a computer. Nothing is inherited from the host. The agent can read them. */
  env?: Record<string, string>;
  /** The size of /workspace. Default 2 GiB. */
  workspaceBytes?: number;
  /** The size of /runtime, which holds the harness's conversation. Default 512 MiB. */
  runtimeBytes?: number;
  /** The size of HOME, which holds what the agent installs, and package caches. Default 2 GiB. */
  homeBytes?: number;
  /** The size of /tmp. Default 1 GiB. */
  tmpBytes?: number;
}

/**
 * No network, but an HTTP(S) proxy on the host that reaches these hosts and no others.
 *
 * @example
 * const network: AllowedHosts = { allow: ["example.com", "*.example.org", "git.corp.example:8443", "10.1.2.3:8443"] };
 */
export interface AllowedHosts {
  /**
   * Names, `*.` and a name for its subdomains, addresses and CIDR ranges. Without a port, each stands for 80 and 443.
   * A name whose address is not public needs that address listed too.
   */
  allow: readonly string[];
}

/** @internal The `network` option: one of these words, or a list. */
export function networkSchema<const Word extends string>(...words: [Word, ...Word[]]): z.ZodType<Word | AllowedHosts> {
  const error = `must be ${words.map((word) => `"${word}"`).join(", ")} or { allow: ["example.com"] }`;
  return z.union([z.enum(words), z.strictObject({ allow: egressListSchema })], { error });
}

export function egressOf(network: string | AllowedHosts): readonly string[] | undefined {
  return typeof network === "string" ? undefined : network.allow;
}

const env = z
  .record(
    z.string(),
    z.string().refine((value) => !value.includes("\0"), "must not contain NUL"),
  )
  .superRefine((values, context) => {
    for (const name of Object.keys(values)) {
      const report = (message: string): void => context.addIssue({ code: "custom", path: [name], message });
      if (!/^[A-Za-z_]\w*$/.test(name)) report("is not the name of a variable");
      if (Object.hasOwn(FIXED_ENV, name)) report("is set by turnhold");
    }
  });

// The minimum also keeps out 0, which to tmpfs means no limit.
export const byteCount = z.int().min(MIB, "must be at least 1 MiB, given in bytes");

export const sandboxOptionsShape = {
  env: env.default({}),
  workspaceBytes: byteCount.default(2 * GIB),
  runtimeBytes: byteCount.default(512 * MIB),
  // Playwright's three browsers take about 1.5 GiB.
  homeBytes: byteCount.default(2 * GIB),
  tmpBytes: byteCount.default(GIB),
};

export type SandboxSettings = Required<SandboxOptions>;

export function writableDirs(settings: SandboxSettings): { path: string; bytes: number; mode: string }[] {
  return [
    { path: WORKSPACE_DIR, bytes: settings.workspaceBytes, mode: "0755" },
    { path: RUNTIME_DIR, bytes: settings.runtimeBytes, mode: "0755" },
    { path: SCRATCH_DIR, bytes: settings.tmpBytes, mode: "1777" },
    { path: HOME_DIR, bytes: settings.homeBytes, mode: "0755" },
  ];
}

/** A digest, because it is stored and `env` may hold secrets. The order of keys does not count. */
export function configurationOf(kind: string, settings: SandboxSettings): string {
  const sorted = (values: object): unknown => Object.entries(values).sort(([a], [b]) => (a < b ? -1 : 1));
  const text = JSON.stringify(sorted({ ...settings, env: sorted(settings.env) }));
  return `${kind}:${createHash("sha256").update(text).digest("hex").slice(0, 32)}`;
}
