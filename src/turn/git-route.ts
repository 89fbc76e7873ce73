import type { SandboxTurn } from "./sandboxed-agent.js";

export interface GitReach {
  /** `rule`: the refs that `workspaces.allowPush` allows. `{ ref }`: that whole ref alone. */
  push: "none" | "rule" | { ref: string };
  /** Awaited before a push leaves the host. It has to check the fence. */
  beforePush?(): Promise<void>;
}

/** Lets git in the computer reach the session's repository and its submodules while `work` runs. */
export function withGit<Result>(_turn: SandboxTurn, _reach: GitReach, work: () => Promise<Result>): Promise<Result> {
  return work();
}
