import type { Service } from "../../../compose/service.js";
import type { Asker, ComponentInfo } from "../../../compose/source.js";
import { isNoneOf, type Run } from "../../../core/run.js";
import { batchesOf, type FoundRow, type Many, withRoom } from "../../../db/batches.js";
import { eventsOf } from "../../../queue/event-pages.js";
import { runNotFound, runReader } from "../../../queue/records.js";
import { type RunHead, readRunHead } from "../../../queue/run-heads.js";
import { childrenOf } from "../../../sessions/run-list.js";
import { type EventAuthor, isShownInRun, wireEvent } from "../../../wire/events.js";
import { wireRun, wireRunSummary } from "../../../wire/run.js";
import type { Arrival } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import {
  elementText,
  type JsonText,
  joined,
  jsonFrom,
  listFieldText,
  openObjectText,
  reserveFor,
} from "../json-text.js";

/** Runs as a caller is shown them. */

export type Asking = Pick<Arrival, "caller" | "request"> & Partial<Pick<Arrival, "memory">>;

export function askerOf({ caller: { admin, userId, confinedTo, scopes, claims }, request, memory }: Asking): Asker {
  return { request, admin, userId, confinedTo, scopes, claims, reserve: memory && reserveFor({ memory }) };
}

/** A run outlasts its component, and a member need not be served, so this always finds a name. */
export async function authorOf(
  { catalog }: Service,
  call: Asking,
  run: Pick<RunHead, "parentRunId" | "componentType" | "componentId" | "componentName">,
): Promise<EventAuthor & Pick<ComponentInfo, "eventsToSkip">> {
  const info = run.parentRunId ? undefined : await catalog.describe(run.componentType, run.componentId, askerOf(call));
  return info ?? { name: run.componentName ?? run.componentId };
}

const CHILDREN_FIELDS = { team: "member_responses", workflow: "step_executor_runs" } as const;

interface View {
  wire(run: Run): object;
  /** Leaves out tool calls and steps' results. */
  outlines?: boolean | undefined;
  /** Further fields of a run that has been written. */
  more?: (() => JsonText) | undefined;
}

const wireChild: View["wire"] = (run) => wireRun(run, run.componentName ?? run.componentId);

/** Elements of a list. A parent's room is released before its children are read, so a run of any size fits. */
async function* runsText(context: RouteContext, call: Arrival, found: Many<FoundRow>, view: View): JsonText {
  const { db } = await context.service.queue();
  const reader = runReader(db, view);
  for await (const ids of batchesOf(found)) {
    // A batch that has a team's or a workflow's run has no other.
    const last = yield* withRoom(reserveFor(call), await reader.sizeOf(ids), async function* () {
      let open: Pick<Run, "runId" | "componentType"> | undefined;
      for (const run of await reader.read(ids)) {
        if (open) yield "}";
        open = { runId: run.runId, componentType: run.componentType };
        const wire = await context.links.add(view.wire(run));
        yield ",";
        yield* openObjectText({ ...wire, member_responses: undefined, step_executor_runs: undefined });
      }
      return open;
    });
    if (!last) continue;
    if (last.componentType !== "agent") {
      const children = runsText(context, call, await childrenOf(db, last.runId), {
        wire: wireChild,
        outlines: view.outlines,
      });
      yield* listFieldText(CHILDREN_FIELDS[last.componentType], children);
    }
    if (view.more) yield* view.more();
    // The parts of a run that was deleted meanwhile would have come to an early end, with no error.
    const hasParts = last.componentType !== "agent" || view.more;
    if (hasParts && !(await readRunHead(db, last.runId))) throw runNotFound(last.runId);
    yield "}";
  }
}

async function* oneRunText(context: RouteContext, call: Arrival, runId: string, view: View): JsonText {
  let isFound = false;
  for await (const piece of joined(runsText(context, call, [{ id: runId, weight: 0 }], view))) {
    isFound = true;
    yield piece;
  }
  if (!isFound) throw runNotFound(runId);
}

/** The run as it stands now. */
export async function shownRun(context: RouteContext, call: Arrival, run: RunHead): Promise<Response> {
  const { name, eventsToSkip } = await authorOf(context.service, call, run);
  const { db } = await context.service.queue();
  let model: string | undefined;
  const wire = (whole: Run): object => {
    ({ model } = whole);
    return wireRun(whole, name);
  };
  const events = (skipped: readonly string[]): JsonText =>
    eventsOf(db, run, reserveFor(call), async function* (event) {
      if (!isNoneOf(skipped)(event) || !isShownInRun(event)) return;
      yield* elementText(await context.links.add(wireEvent(event, { name, model })));
    });
  const more = eventsToSkip && (() => listFieldText("events", events(eventsToSkip)));
  return jsonFrom(context, call, oneRunText(context, call, run.runId, { wire, more }));
}

export function shownSummary(context: RouteContext, call: Arrival, runId: string): Promise<Response> {
  return jsonFrom(context, call, oneRunText(context, call, runId, { wire: wireRunSummary }));
}

/** Elements of a list. */
export function summariesText(
  context: RouteContext,
  call: Arrival,
  found: Many<FoundRow>,
  { outlines }: Pick<View, "outlines">,
): JsonText {
  return runsText(context, call, found, { wire: wireRunSummary, outlines });
}
