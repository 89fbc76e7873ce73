import { z } from "zod";
import { type CommandResult, execFields } from "../core/exec.js";
import { idSchema } from "../core/ids.js";
import { flagField, storedObjectSchema } from "./fields.js";
import { keepRequestSchema } from "./files.js";

export const execRequestSchema = z.object({
  command: execFields.command.describe("A shell line, which sh runs with no input"),
  cwd: execFields.cwd.optional().describe("The folder to run it in, from /workspace, which is the default"),
  env: execFields.env.optional().describe("More variables. They are stored with the run, so give no secret"),
  timeout_seconds: execFields.timeoutSeconds
    .optional()
    .describe("Kills the command after this long, and commits what it has changed"),
  agent_id: idSchema.optional().describe("The agent of a session that is new, or has had no run"),
  factory_input: storedObjectSchema.optional().describe("What that agent is built from, if it is a factory"),
  metadata: storedObjectSchema.optional().describe("Stored with the run, and shown to the operator's rules"),
  stream: flagField.default(false).describe("Answer with the run's events, which have the output as it comes"),
  ...keepRequestSchema.shape,
});

const execResultSchema = z.object({
  exit_code: z.int().describe("As a shell gives it: 128 plus the number of the signal that ended the command"),
  stdout: z.string().describe("Its standard output, as text"),
  stderr: z.string().describe("Its standard error, as text"),
  truncated: z.boolean().describe("One of the two was too long, and has only its start and its end"),
  timed_out: z.boolean().describe("It was killed after its timeout_seconds"),
});

/** On a run of that kind, and on its last event. */
export const execResultShape = { exec: execResultSchema.optional().describe("What came of a command") };

export function wireExec(result: CommandResult | undefined): z.infer<typeof execResultSchema> | undefined {
  if (!result) return undefined;
  const { exitCode: exit_code, stdout, stderr, truncated, timedOut: timed_out } = result;
  return { exit_code, stdout, stderr, truncated, timed_out };
}
