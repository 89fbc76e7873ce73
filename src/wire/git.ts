import { z } from "zod";
import { flagField, storedObjectSchema } from "./fields.js";
import { keepRequestSchema } from "./files.js";

const shared = {
  metadata: storedObjectSchema.optional().describe("Stored with the run, and shown to the operator's rules"),
  ...keepRequestSchema.shape,
};

export const pushRequestSchema = z.object({
  branch: z.string().describe("The branch to create or update, such as bot/fix"),
  message: z.string().optional().describe("The message of the commit that takes what is uncommitted"),
  ...shared,
});

export const syncRequestSchema = z.object({
  ref: z.string().optional().describe("The branch, tag or commit to bring in. Default: the one that it began from"),
  keep_conflicts: flagField
    .optional()
    .describe("Leaves conflicts in the files for the next turn, where the run would fail with merge_conflict"),
  ...shared,
});

/** On a run of that kind, and on its last event. */
export const gitResultsShape = {
  push: z
    .object({
      branch: z.string().describe("The branch that was pushed"),
      commit: z.string().describe("The commit that the branch now has"),
      changed: z.boolean().describe("False if it had that already"),
    })
    .optional()
    .describe("What a push did"),
  sync: z
    .object({
      ref: z.string().describe("What was brought in"),
      commit: z.string().describe("The commit that the ref had"),
      conflicts: z.array(z.string()).describe("The files that could not be merged"),
    })
    .optional()
    .describe("What a sync did, or on a run that failed with merge_conflict, what it met"),
};
