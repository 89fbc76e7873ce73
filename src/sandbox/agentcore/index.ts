import { parse } from "../../core/parse.js";
import { Sandbox } from "../sandbox.js";
import { AgentCoreProvider } from "./agentcore-provider.js";
import { type AgentCoreSandboxOptions, agentCoreOptionsSchema } from "./options.js";

export type { AgentCoreSandboxOptions };

/**
 * Runs each computer in a microVM of its own, as a session of an Amazon Bedrock AgentCore runtime. A computer there
 * always has a network, and can use the runtime's execution role. AWS is first contacted when a computer is needed.
 *
 * @example
 * const sandbox = new AgentCoreSandbox({ runtimeArn }); // from `turnhold agentcore deploy`
 * const coder = new ClaudeAgent({ id: "coder", db, sandbox });
 */
export class AgentCoreSandbox extends Sandbox {
  constructor(options: AgentCoreSandboxOptions) {
    const parsed = parse(agentCoreOptionsSchema, options ?? {}, "invalid_settings", "Invalid AgentCoreSandbox");
    const { runtimeArn, qualifier, credentials, endpoint, maxCallsPerSecond, ...settings } = parsed;
    super(new AgentCoreProvider(settings, { runtimeArn, qualifier, credentials, endpoint, maxCallsPerSecond }));
  }
}
