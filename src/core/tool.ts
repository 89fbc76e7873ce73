import type { z } from "zod";
import type { RunContext } from "./run.js";

/**
 * Whose call it is.
 *
 * @example
 * const execute = (_args: object, { signal }: ToolContext) => fetch("https://example.com/status", { signal });
 */
export interface ToolContext extends RunContext {
  /** The model's id for this call, as in the run's events. */
  callId: string;
  /** What the person who approved the call said with that. */
  approvalNote?: string;
}

/**
 * A function that a model may call. It runs in your process, with your secrets, and never in a sandbox.
 *
 * @example
 * const now: Tool = { name: "now", description: "The time.", inputSchema: z.object({}), execute: () => new Date() };
 */
export interface Tool<Schema extends z.ZodObject = z.ZodObject> {
  /** Up to 48 letters, digits, `_` and `-`. */
  name: string;
  /** Tells the model what the tool does, and when to use it. */
  description: string;
  inputSchema: Schema;
  /** Pauses the run before the call, until someone approves or denies it. */
  requireApproval?:
    | boolean
    | { check(args: z.output<Schema>, context: ToolContext): boolean | Promise<boolean> }["check"];
  /** The tool changes nothing, so a plan may call it, and a turn that called it and was then lost may be run again. */
  readOnly?: boolean;
  /** A string goes to the model as it is, and any other value as JSON. So does the message of what is thrown. */
  execute(args: z.output<Schema>, context: ToolContext): unknown;
}

/**
 * Tools that belong together, with what the model should be told about them.
 *
 * @example
 * const clock: Toolkit = { tools: [now], instructions: "Give times in UTC." };
 */
export interface Toolkit {
  readonly tools: readonly Tool[];
  readonly instructions?: string;
}
