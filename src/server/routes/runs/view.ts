import type { Service } from "../../../components/service.js";
import type { Asker, ComponentInfo } from "../../../components/source.js";
import { isNoneOf, type Run } from "../../../protocol/run.js";
import type { EventAuthor } from "../../../protocol/wire/events.js";
import { type WireRun, type WireRunSummary, wireRun, wireRunSummary } from "../../../protocol/wire/run.js";
import { readAllEvents } from "../../../runs/event-log.js";
import type { Arrival } from "../../http/route.js";
import type { RouteContext } from "../context.js";

/** Runs as a caller is shown them. */

export type Asking = Pick<Arrival, "caller" | "request">;

export function askerOf({ caller: { admin, userId, confinedTo, scopes, claims }, request }: Asking): Asker {
  return { request, admin, userId, confinedTo, scopes, claims };
}

/** A run outlasts its component, and a member need not be served, so this always finds a name. */
export async function authorOf(
  { catalog }: Service,
  call: Asking,
  run: Run,
): Promise<EventAuthor & Pick<ComponentInfo, "eventsToSkip">> {
  const info = run.parentRunId ? undefined : await catalog.describe(run.componentType, run.componentId, askerOf(call));
  return info ?? { name: run.componentName ?? run.componentId };
}

async function linked<Wire extends object>(context: RouteContext, wire: Wire): Promise<Wire> {
  const { member_responses = [], step_executor_runs = [] }: Partial<WireRunSummary> = wire;
  for (const child of [...member_responses, ...step_executor_runs]) await linked(context, child);
  return context.links.add(wire);
}

export async function shownRun(context: RouteContext, call: Asking, run: Run): Promise<WireRun> {
  const { name, eventsToSkip } = await authorOf(context.service, call, run);
  const events = eventsToSkip && (await readAllEvents(await context.service.db.open(), run, isNoneOf(eventsToSkip)));
  return linked(context, wireRun({ ...run, events }, name));
}

export function shownSummaries(context: RouteContext, runs: Run[]): Promise<WireRunSummary[]> {
  return Promise.all(runs.map((run) => linked(context, wireRunSummary(run))));
}
