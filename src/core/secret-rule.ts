import { isIP } from "node:net";
import { z } from "zod";
import { isLoopback, readEgressEntry } from "./egress.js";
import { functionSchema } from "./parse.js";
import type { RunContext } from "./run.js";

/**
 * Headers that the proxy adds to a computer's requests for one host. Their values never enter the computer.
 *
 * @example
 * const rule: SecretRule = { host: "npm.example.com", headers: async () => ({ authorization: `Bearer ${token}` }) };
 */
export interface SecretRule {
  /** A name or an address, with a port if that is not 80 or 443. */
  host: string;
  /** Each stands for itself and all below it. Default: every path. */
  paths?: readonly string[] | undefined;
  /** Default: all but TRACE. */
  methods?: readonly string[] | undefined;
  /** Holds for the set-up and refresh commands alone. Default: for turns too. */
  during?: "setup" | undefined;
  /**
   * Called on the host at the first request that matches, and again once its result is a minute old. `refused` says that
   * the server has just answered 401 to the last result.
   */
  headers(context: RunContext, last: { refused: boolean }): Record<string, string> | Promise<Record<string, string>>;
}

/** Their answer is the request itself, with the headers that were added. */
export const ECHOING_METHODS = ["TRACE", "TRACK"];

/** A computer's user can listen on no lower one. */
const FIRST_OPEN_PORT = 1024;

const host = z
  .string()
  .max(300, { abort: true })
  .transform((text, context) => {
    const refuse = (problem: string, subject = JSON.stringify(text)): never => {
      context.addIssue({ code: "custom", message: `${subject} ${problem}` });
      return z.NEVER;
    };
    // Not quoted, since a password may be in it.
    if (text.includes("@")) return refuse("must have no user name", "a host");
    if (text.includes("/")) return refuse("must be one host, with no scheme, path or range. Give paths in paths");
    if (text.includes("*"))
      return refuse("must be one host: with a wildcard, the agent would choose who gets the secret");
    const entry = readEgressEntry(text);
    if (typeof entry === "string") return refuse('must be like "example.com", "example.com:8443" or "10.0.0.5:4873"');
    const name = entry.type === "range" ? entry.address : entry.name;
    if (isLoopback(name) && (entry.port ?? 0) < FIRST_OPEN_PORT)
      return refuse(`is on loopback, and so needs a port from ${FIRST_OPEN_PORT}, for the computer to pass on`);
    return `${isIP(name) === 6 ? `[${name}]` : name}${entry.port ? `:${entry.port}` : ""}`;
  });

const path = z
  .string()
  .max(2000)
  .regex(/^\//, 'must begin with "/"')
  .regex(/^[^*]*$/, 'takes no "*": a path stands for itself and all below it')
  .regex(/^[^?#]*$/, "must have no query or fragment")
  .refine((text) => !/\/(\.|%2e){1,2}(\/|$)|\/\/|\\/i.test(text), 'must have no ".", "..", "//" or backslash')
  .transform((text) => text.replace(/(?<=.)\/$/, ""));

const method = z
  .string()
  .regex(/^[a-z-]+$/i, 'must be like "GET"')
  .toUpperCase()
  .refine((name) => !ECHOING_METHODS.includes(name), "would have the server send the secret back");

const NOT_EMPTY = "must not be empty. Leave it out to match all";

export const secretRulesSchema: z.ZodType<SecretRule[]> = z
  .array(
    z.strictObject({
      host,
      paths: z.array(path).min(1, NOT_EMPTY).max(100).optional(),
      methods: z.array(method).min(1, NOT_EMPTY).max(20).optional(),
      during: z.literal("setup", 'must be "setup", or left out for the set-up and turns alike').optional(),
      headers: functionSchema<SecretRule["headers"]>(),
    }),
  )
  .max(100)
  .default([]);
