import { TurnholdError } from "../../core/errors.js";
import type { AppServer } from "./app-server.js";
import type { ThreadParams } from "./protocol.js";
import { sandboxFault } from "./sandbox-probe.js";

/** What keeps a turn that plans from changing anything. Besides this, the gate refuses patches and MCP tools. */

const PROFILE = "turnhold_read_only";

/**
 * In TOML. Codex runs a command outside its read-only sandbox if a rules file allows it, but never where that would
 * lift a ban on reading. So one path, which does not exist, may not be read.
 */
export const READ_ONLY_FLAGS = [
  `permissions.${PROFILE}={filesystem={":root"="read","/.turnhold-none"="deny"}}`,
  `default_permissions="${PROFILE}"`,
];

/** The parameters of a thread or a turn that could widen what its commands may do. */
const WIDENING = ["sandbox", "sandboxPolicy", "permissions", "approvalPolicy", "approvalsReviewer"];

export function withoutPermissions<Params extends object>(params: Params): Params {
  return { ...params, ...Object.fromEntries(WIDENING.map((name) => [name, undefined])) };
}

/** The thread in a sandbox that lets commands read, with no network and no way out, if that can start here. */
export async function confined(
  server: AppServer,
  { readOnly }: { readOnly: "required" | "whereSupported" | undefined },
  thread: ThreadParams,
): Promise<ThreadParams> {
  const fault = await sandboxFault(server, { permissionProfile: PROFILE });
  if (!fault) return { ...withoutPermissions(thread), permissions: PROFILE, approvalPolicy: "never" };
  if (readOnly === "whereSupported") return thread;
  throw new TurnholdError(
    "policy_unsupported",
    `Codex cannot plan here, since its read-only sandbox does not start (${fault.detail}), and nothing else would ` +
      `keep a command from changing things. ${fault.remedy}, or use a turnhold sandbox whose network is not open.`,
  );
}
