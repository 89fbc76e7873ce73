import { parse } from "../../core/parse.js";
import { Sandbox } from "../sandbox.js";
import { DockerProvider } from "./docker-provider.js";
import { type DockerSandboxOptions, dockerOptionsSchema } from "./options.js";

export type { DockerSandboxOptions };

/**
 * Runs each computer as a hardened container: uid 1000, a read-only root, no capabilities, no mounts of the host, and
 * by default no network. The engine is first contacted when a computer is needed.
 *
 * @example
 * const sandbox = new DockerSandbox({ image: "turnhold-sandbox:local", memoryBytes: 8 * 2 ** 30 });
 * const coder = new ClaudeAgent({ id: "coder", db, sandbox });
 */
export class DockerSandbox extends Sandbox {
  constructor(options: DockerSandboxOptions = {}) {
    const { host, ...settings } = parse(dockerOptionsSchema, options, "invalid_settings", "Invalid DockerSandbox");
    super(new DockerProvider(settings, host));
  }
}
