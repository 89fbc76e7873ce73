import { z } from "zod";
import { TurnholdError } from "../../protocol/errors.js";
import { asUuid } from "../../protocol/ids.js";
import { flagField, pageSchema, rangeOf, wirePageMeta } from "../../protocol/wire/fields.js";
import {
  queueStatsSchema,
  statusesOf,
  ticketQuerySchema,
  ticketSchema,
  wireQueueStats,
  wireTicket,
} from "../../protocol/wire/queue.js";
import { readInBatches } from "../../runs/batches.js";
import { repeatsOf } from "../../runs/requeue.js";
import { findTicket, findTickets, type Ticket, ticketReader, ticketStats } from "../../runs/tickets.js";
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

export function queueRoutes(context: RouteContext): Route[] {
  const { service } = context;
  async function presenterOf(runIds: string[]): Promise<(ticket: Ticket) => unknown> {
    const repeats = await repeatsOf((await service.queue()).db, runIds);
    return (ticket) => wireTicket({ ...ticket, requeuedAs: repeats.get(ticket.runId) }, service.settings.maxAttempts);
  }
  const present = async (ticket: Ticket): Promise<unknown> => (await presenterOf([ticket.runId]))(ticket);

  async function ticketOf(id: string): Promise<Ticket> {
    const ticket = asUuid(id) && (await findTicket((await service.queue()).db, id));
    if (ticket) return ticket;
    throw new TurnholdError(
      "run_not_found",
      `There is no job with the job_id ${quoted(id)}, or its retention is over.`,
    );
  }

  const shared = { method: "get", tag: "Queue", access: "admin" } as const;
  return [
    route(
      {
        ...shared,
        path: "/queue/jobs",
        operationId: "list_jobs",
        summary: "List tickets",
        query: ticketQuerySchema,
        plainErrors: ["status"],
        answers: { 200: jsonAnswer("A page of tickets", pageSchema(ticketSchema)) },
      },
      async (call) => {
        const { query } = call;
        const started = performance.now();
        const { db } = await service.queue();
        const { found, total } = await findTickets(db, {
          statuses: query.status && statusesOf(query.status),
          sortBy: SORT_KEYS[query.sort_by],
          order: query.sort_order,
          ...rangeOf(query),
        });
        const show = await presenterOf(found.map(({ id }) => id));
        const jobs = readInBatches(found, ticketReader(db), reserveFor(call), (ticket) => elementText(show(ticket)));
        return jsonFrom(context, call, pageText(jobs, wirePageMeta(total, query, performance.now() - started)));
      },
    ),
    route(
      {
        ...shared,
        path: "/queue/jobs/{job_id}",
        operationId: "get_job",
        summary: "Get a ticket",
        answers: { 200: jsonAnswer("The ticket", ticketSchema) },
      },
      async ({ param }) => json(await present(await ticketOf(param("job_id")))),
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
            "The ticket. A running run ends once its worker has stopped it, or its lease has lapsed",
            ticketSchema,
          ),
        },
      },
      async ({ param }) => {
        const { runId } = await ticketOf(param("job_id"));
        await (await service.queue()).requestCancel(runId);
        return json(await present(await ticketOf(runId)));
      },
    ),
    route(
      {
        ...shared,
        method: "post",
        path: "/queue/jobs/{job_id}/requeue",
        operationId: "requeue_job",
        summary: "Repeat a failed or cancelled run",
        description:
          "Makes a new run at the back of the session. The old one keeps its state. Asking again gives the same new run.",
        query: z.object({ force: flagField.default(false).describe("Do not wait out the lease of a failed run") }),
        answers: { 200: jsonAnswer("The new run's ticket", ticketSchema) },
        errors: { 409: "It failed less than a lease ago, and may still be running", 429: "The queue is full" },
      },
      async ({ param, query }) => {
        const { runId } = await ticketOf(param("job_id"));
        return json(await present(await ticketOf(await (await service.queue()).requeue(runId, query))));
      },
    ),
    route(
      {
        ...shared,
        path: "/queue/stats",
        operationId: "get_queue_stats",
        summary: "Count tickets",
        answers: { 200: jsonAnswer("The counts", queueStatsSchema) },
      },
      async () => json(wireQueueStats(await ticketStats((await service.queue()).db))),
    ),
  ];
}
