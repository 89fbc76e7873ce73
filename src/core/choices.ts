export const EFFORTS = ["minimal", "low", "medium", "high", "xhigh", "max"] as const;

/** How hard the model thinks. Claude takes `low` to `max`, and Codex `minimal` to `xhigh`. */
export type Effort = (typeof EFFORTS)[number];

/**
 * What one run does otherwise than its agent.
 *
 * @example
 * await coder.run("Move to ESM", { mode: "plan", effort: "high", maxTokens: 500_000 });
 */
export interface RunChoices {
  model?: string | undefined;
  effort?: Effort | undefined;
  /** The run only reads, and pauses with a plan. Once that is approved, it carries it out. */
  mode?: "plan" | undefined;
  /** The most tokens that the run may use. At most the agent's own `maxTokens`. */
  maxTokens?: number | undefined;
  /** Added to the agent's own. */
  instructions?: string | undefined;
}

/**
 * What a caller over HTTP may choose for a run. What is left out is refused.
 *
 * @example
 * const choices: OfferedChoices = { model: ["claude-opus-5", "claude-haiku-5"], mode: ["plan"] };
 */
export interface OfferedChoices {
  model?: readonly string[] | undefined;
  effort?: readonly Effort[] | undefined;
  mode?: readonly "plan"[] | undefined;
  maxTokens?: boolean | undefined;
  instructions?: boolean | undefined;
}

export const MAX_INSTRUCTIONS_CHARACTERS = 100_000;
