import { parse } from "../../core/parse.js";
import { Sandbox } from "../sandbox.js";
import { LocalProvider } from "./local-provider.js";
import { type LocalSandboxOptions, localOptionsSchema } from "./options.js";

export type { LocalSandboxOptions };

/**
 * Runs each computer under bubblewrap, for Linux without Docker. A computer has no network, sees of the host only its
 * system programs, read-only, and ends with this process. Its CPU, memory and process count are not limited.
 *
 * @example
 * const coder = new ClaudeAgent({ id: "coder", db, sandbox: new LocalSandbox() });
 */
export class LocalSandbox extends Sandbox {
  constructor(options: LocalSandboxOptions = {}) {
    super(new LocalProvider(parse(localOptionsSchema, options, "invalid_settings", "Invalid LocalSandbox")));
  }
}
