import { z } from "zod";
import { type Component, runnerOf } from "../../agents/component.js";
import type { Attachment } from "../../agents/inputs/attachments.js";
import type { Delegation } from "../../agents/model/calls.js";
import type { PlacedFile } from "../../agents/model/exchange.js";
import type { PostgresDb } from "../../agents/postgres-db.js";
import { hasCode } from "../../core/errors.js";
import { isFinal, type Run } from "../../core/run.js";
import type { ToolOutcome } from "../../core/turn.js";
import { bytesIn, readAttachment } from "../../queue/attachments.js";
import type { Attempt } from "../../queue/attempt.js";
import { type ChildRequest, runChild } from "../child.js";

const TOOL = "delegate_task_to_member";

function instructionsFor(members: Component[]): string {
  const roster = members.map(({ id, name, description }) => JSON.stringify({ member_id: id, name, description }));
  return `You lead a team. Hand a task to the member best suited to it with ${TOOL}, and answer the user yourself from what comes back.
A member sees nothing of this conversation or of the other members' work and files, so put all that it needs in the task. It does remember the tasks that you gave it before.
Tasks for different members that do not depend on each other can be handed out in one reply.
Your members:
${roster.join("\n")}`;
}

const refusal = (result: string): ToolOutcome => ({ result, isError: true });

function outcomeOf({ status, content, output, error, stopReason }: Run): ToolOutcome {
  if (stopReason) return refusal("A person stopped the member before it had finished. Its work so far is kept.");
  if (status === "COMPLETED")
    return { result: output === undefined ? content : JSON.stringify(output), isError: false };
  return refusal(error ? `The member failed (${error.code}): ${error.message}` : "The member's run was cancelled.");
}

async function readFiles({ db, claim: { runId } }: Attempt, files: PlacedFile[]): Promise<Attachment[]> {
  const read: Attachment[] = [];
  for (const { name, mediaType, sizeBytes, position } of files)
    read.push({ name, mediaType, content: await readAttachment(db, { runId, position }, sizeBytes) });
  return read;
}

/** The leader's tool. What goes wrong with a member is the leader's to hear of, since it may try another way. */
export function delegationTo(members: Component[], maxPerRun: number, db: () => PostgresDb): Delegation {
  const argsSchema = z.object({
    member_id: z.enum(members.map(({ id }) => id)),
    task: z.string().min(1).describe("What to do, with all the context that it needs, and what to report."),
    attachments: z
      .array(z.string())
      .nullish()
      .describe("The names of the files in the user's messages of this turn to pass on. Default: all of them."),
  });
  const { $schema: _, ...inputSchema } = z.toJSONSchema(argsSchema, { io: "input" });
  return {
    spec: { name: TOOL, description: "Has a member of the team do a task, and returns its answer.", inputSchema },
    instructions: instructionsFor(members),
    maxPerRun,
    recipientOf: ({ args }) => args.member_id,

    async delegate(attempt, { args }, { key, files, approvalNote }) {
      const { data, error } = argsSchema.safeParse(args);
      if (error) return refusal(`The arguments are not valid:\n${z.prettifyError(error)}`);
      const member = members.find(({ id }) => id === data.member_id) as Component;
      const known = files.map(({ name }) => name);
      const wanted = data.attachments ?? known;
      if (wanted.some((name) => !known.includes(name)))
        return refusal(`Only the attachments of this turn's messages can be passed on: ${JSON.stringify(known)}.`);
      const passed = files.filter(({ name }) => wanted.includes(name)).sort((a, b) => a.position - b.position);
      // Before any is read, since those of many messages could fill the memory.
      const { maxBytes } = runnerOf(member).settings.attachments;
      const attachmentBytes = bytesIn(passed);
      if (attachmentBytes > maxBytes)
        return refusal(`The member takes attachments of up to ${maxBytes} bytes in all. Name fewer in attachments.`);
      const input = approvalNote ? `${data.task}\n\nThe user approved this task, and said: ${approvalNote}` : data.task;
      try {
        const request = async (): Promise<ChildRequest> => ({ input, files: await readFiles(attempt, passed) });
        const child = await runChild(db(), attempt, member, { key, request, attachmentBytes });
        // No later attempt looks at a finished child again, so its events must be stored before its outcome is.
        await attempt.report.events.drain();
        return isFinal(child.status) ? outcomeOf(child) : undefined;
      } catch (error) {
        if (hasCode(error, "invalid_request")) return refusal(`The member refused the task: ${error.message}`);
        throw error;
      }
    },
  };
}
