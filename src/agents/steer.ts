import { randomUUID } from "node:crypto";
import { derivedId } from "../core/derived-id.js";
import { parse } from "../core/parse.js";
import type { SteerReceipt } from "../core/run.js";
import { runNotFound } from "../queue/records.js";
import { currentTrace } from "../queue/steps.js";
import { type RunOptions, runOptionsSchema } from "./agent-options.js";
import { stillOffered } from "./choices.js";
import { readGivenAttachments } from "./inputs/attachments.js";
import { findRunHead, type Runner } from "./runner.js";
import { parseRun } from "./submission.js";

/**
 * A second call for the same run with the same `idempotencyKey` stores nothing, and says where the first message is now.
 *
 * @example
 * await coder.steer(runId, "It should look like this", { images: [screenshot], idempotencyKey: message.id });
 */
export type SteerOptions = Pick<RunOptions, "images" | "files" | "idempotencyKey">;

const optionsSchema = runOptionsSchema.pick({
  images: true,
  files: true,
  audio: true,
  videos: true,
  idempotencyKey: true,
});

/** @internal Stores a message for one of the runner's runs. `remote`: the caller came over HTTP. */
export async function submitSteer(
  runner: Runner,
  runId: string,
  message: unknown,
  options: unknown = {},
  remote = false,
): Promise<SteerReceipt> {
  const { component, settings } = runner;
  const { input, idempotencyKey, ...given } = parseRun(message, options, settings.maxMessageBytes);
  parse(optionsSchema, options, "invalid_request", "The options of steer");
  const trace = currentTrace();
  return runner.db.callOrder.keep(`steer ${runId}`, async () => {
    const queue = await runner.db.queue();
    const run = await findRunHead(queue, component, runId);
    if (!run) throw runNotFound(runId);
    const files = await readGivenAttachments(given, settings.attachments);
    const listed = files.map(({ name, mediaType, sizeBytes }) => ({ name, mediaType, sizeBytes }));
    // With the namespace, which no client knows, so that nobody can take the id first.
    const steerId = idempotencyKey ? derivedId(queue.db.namespace, run.runId, "steer", idempotencyKey) : randomUUID();
    const attachments = listed.length > 0 ? listed : undefined;
    const ownSchema = (await runner.ownCheck())?.jsonSchema;
    return queue.steer({
      asOwnRun: ({ choices, outputSchema, ...request }, { operation }) => ({
        ...request,
        choices: remote ? stillOffered(choices, runner.options.info.choices) : choices,
        outputSchema: operation ? ownSchema : outputSchema,
      }),
      ...{ runId: run.runId, component, steerable: runner.options.info.steerable ?? false },
      body: { steerId, message: input, attachments, scope: runner.origin?.scope, trace },
      attachments: files.map(({ content }) => content),
      sent: [input, files.map(({ name, mediaType, sha256 }) => [name, mediaType, sha256])],
    });
  });
}
