import { z } from "zod";
import { TurnholdError } from "../../core/errors.js";
import { asUuid } from "../../core/ids.js";
import { readInBatches } from "../../db/batches.js";
import { findJob, findJobs, type Job, jobReader, jobStats } from "../../queue/jobs.js";
import { repeatsOf } from "../../queue/requeue.js";
import { flagField, pageSchema, rangeOf, wirePageMeta } from "../../wire/fields.js";
import { jobQuerySchema, jobSchema, queueStatsSchema, statusesOf, wireJob, wireQueueStats } from "../../wire/queue.js";
import { json, quoted } from "../http/responses.js";
import { jsonAnswer, type Route, route } from "../http/route.js";
import type { RouteContext } from "./context.js";
import { elementText, jsonFrom, pageText, reserveFor } from "./json-text.js";

const SORT_KEYS = {
  created_at: "createdAt",
  updated_at: "updatedAt",
  completed_at: "finishedAt",
  status: "status",
  attempt: "attempt",
} as const;

export function queueRoutes({ service, sql }: RouteContext): Route[] {
  async function presenterOf(runIds: string[]): Promise<(job: Job) => unknown> {
    const repeats = await repeatsOf(sql, runIds);
    return (job) => wireJob(job, service.settings.maxAttempts, repeats.get(job.runId));
  }

  async function jobOf(id: string): Promise<Job> {
    const job = asUuid(id) && (await findJob(sql, id));
    if (job) return job;
    throw new TurnholdError(
      "run_not_found",
      `There is no job with the job_id ${quoted(id)}, or its retention is over.`,
    );
  }

  async function jobAnswer(id: string): Promise<Response> {
    const job = await jobOf(id);
    return json((await presenterOf([job.runId]))(job));
  }

  const shared = { method: "get", tag: "Queue", access: "admin" } as const;
  return [
    route(
      {
        ...shared,
        path: "/queue/jobs",
        operationId: "list_jobs",
        summary: "List jobs",
        query: jobQuerySchema,
        plainErrors: ["status"],
        answers: { 200: jsonAnswer("A page of jobs", pageSchema(jobSchema)) },
      },
      async (call) => {
        const { query } = call;
        const started = performance.now();
        const { found, total } = await findJobs(sql, {
          statuses: query.status && statusesOf(query.status),
          sortBy: SORT_KEYS[query.sort_by],
          order: query.sort_order,
          ...rangeOf(query),
        });
        const show = await presenterOf(found.map(({ id }) => id));
        const jobs = readInBatches(found, jobReader(sql), reserveFor(call), (job) => elementText(show(job)));
        return jsonFrom(call, pageText(jobs, wirePageMeta(total, query, started)));
      },
    ),
    route(
      {
        ...shared,
        path: "/queue/jobs/{job_id}",
        operationId: "get_job",
        summary: "Get a job",
        answers: { 200: jsonAnswer("The job", jobSchema) },
      },
      ({ param }) => jobAnswer(param("job_id")),
    ),
    route(
      {
        ...shared,
        method: "post",
        path: "/queue/jobs/{job_id}/cancel",
        operationId: "cancel_job",
        summary: "Cancel any run",
        description: "As a run's own cancel, but this replica need not serve its component.",
        answers: {
          200: jsonAnswer(
            "The job. A running run ends once its worker has stopped it, or its lease has lapsed",
            jobSchema,
          ),
        },
      },
      async ({ param }) => {
        const { runId } = await jobOf(param("job_id"));
        await (await service.queue()).requestCancel(runId);
        return jobAnswer(runId);
      },
    ),
    route(
      {
        ...shared,
        method: "post",
        path: "/queue/jobs/{job_id}/requeue",
        operationId: "requeue_job",
        summary: "Retry any failed or cancelled run",
        description:
          "Makes a new run at the back of the session, which goes on from the old one's draft if it has one. " +
          "The old one keeps its state. Asking again gives the same new run.",
        query: z.object({ force: flagField.default(false).describe("Do not wait out the lease of a failed run") }),
        answers: { 200: jsonAnswer("The new run's job", jobSchema) },
        errors: {
          409: "It failed less than a lease ago and may still be running, or its session has moved on from its draft",
          429: "The queue is full",
        },
      },
      async ({ param, query }) => {
        const { runId, request } = await jobOf(param("job_id"));
        if (request.operation?.kind === "prepare")
          throw new TurnholdError("invalid_request", "An environment's build is not requeued. Prepare it again.");
        return jobAnswer(await (await service.queue()).requeue(runId, query));
      },
    ),
    route(
      {
        ...shared,
        path: "/queue/stats",
        operationId: "get_queue_stats",
        summary: "Count jobs",
        answers: { 200: jsonAnswer("The counts", queueStatsSchema) },
      },
      async () => json(wireQueueStats(await jobStats(sql))),
    ),
  ];
}
