import { TurnholdError } from "../../core/errors.js";
import type { SandboxTurn } from "../sandboxed-agent.js";

export interface CheckoutTarget {
  commit: string;
  /** Absent for a tag or a commit. */
  branch?: string | undefined;
  /** What the session asked for. */
  ref?: string | undefined;
  defaultBranch?: string | undefined;
  depth?: number | undefined;
  /** Discards changes to tracked files. */
  force: boolean;
}

/** Moves a computer that was restored from an environment to another commit. */
export async function checkOut(_turn: SandboxTurn, { commit }: CheckoutTarget): Promise<void> {
  throw new TurnholdError("internal_error", `${commit} cannot be checked out.`);
}
