import { z } from "zod";
import type { RunContext } from "./run.js";

/**
 * Headers that the proxy adds to a computer's requests for one host. Their values never enter the computer.
 *
 * @example
 * const rule: SecretRule = { host: "npm.example.com", headers: async () => ({ authorization: `Bearer ${token}` }) };
 */
export interface SecretRule {
  host: string;
  paths?: readonly string[] | undefined;
  methods?: readonly string[] | undefined;
  during?: "setup" | undefined;
  headers(context: RunContext): Record<string, string> | Promise<Record<string, string>>;
}

export const secretRulesSchema = z.array(z.custom<SecretRule>()).default([]);
