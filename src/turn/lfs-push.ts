import { GUEST_PROGRAM } from "../core/layout.js";
import { ProxyError } from "../gateway/dialer.js";
import type { LfsPushCall } from "../guest/protocol/remotes.js";
import { INTERPRETER } from "../sandbox/programs.js";
import type { ReachScope } from "./sandboxed-agent.js";

const TIMEOUT_MS = 3_600_000;
const MAX_OUTPUT_BYTES = 600;

/**
 * Has the computer upload the LFS objects that a push needs, before its refs go out. The host asks for that, and no hook,
 * since hooks can be off and are the repository's own.
 */
export async function uploadLfsObjects(
  { computer }: ReachScope,
  push: LfsPushCall,
  env: Record<string, string> | undefined,
  signal: AbortSignal,
): Promise<void> {
  const call = {
    argv: [INTERPRETER, GUEST_PROGRAM, "lfs", String(computer.gatewayPort), "push"],
    // With no transport, no setting of the repository has git start a program to fetch what it lacks.
    env: { ...env, NODE_OPTIONS: "", GIT_ALLOW_PROTOCOL: "" },
    stdin: Buffer.from(JSON.stringify(push)).toString("base64"),
    timeoutMs: TIMEOUT_MS,
    maxOutputBytes: MAX_OUTPUT_BYTES,
  };
  const { exitCode, stderr } = await computer.guest.exec(call, signal);
  if (exitCode === 0) return;
  const said = Buffer.from(stderr, "base64").toString().trim() || "the upload was stopped";
  throw new ProxyError(502, `not pushed, since its LFS objects could not be uploaded: ${said}`);
}
