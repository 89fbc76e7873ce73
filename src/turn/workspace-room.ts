import { WORKSPACE_DIR } from "../core/layout.js";
import type { CheckoutRoom } from "../workspace/sources/fetch-job.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

/** Asked of the computer, since not every provider keeps to `workspaceBytes`. Undefined if its image has no `df`. */
export async function workspaceRoom({ attempt, computer }: SandboxTurn): Promise<CheckoutRoom | undefined> {
  const call = { argv: ["sh", "-c", `df -Pk ${WORKSPACE_DIR}`], stdin: "", timeoutMs: 60_000, maxOutputBytes: 4096 };
  const { stdout } = await computer.guest.exec(call, attempt.signal);
  const kib = /\s(\d+)\s+\d+%\s/.exec(Buffer.from(stdout, "base64").toString())?.[1];
  return kib ? { bytes: Number(kib) * 1024, remedy: "Raise the sandbox's workspaceBytes" } : undefined;
}
