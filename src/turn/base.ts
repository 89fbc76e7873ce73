import type { StagedCheckpoint } from "../checkpoint/checkpoint.js";
import { capture } from "./capture.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

/**
 * Captures only `.git` and what git tracks, so check the wanted commit out first. It ends the computer's other
 * processes, as any capture does, but the next capture still builds on `computer.checkpoint`. So does this one, which
 * must be published by the same attempt while that checkpoint is kept.
 */
export function captureBase(turn: SandboxTurn): Promise<StagedCheckpoint> {
  return capture(turn, undefined, { onlyTracked: true });
}
