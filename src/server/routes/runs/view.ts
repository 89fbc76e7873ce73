import type { Service } from "../../../compose/service.js";
import type { Asker } from "../../../compose/source.js";
import { isNoneOf, type Run } from "../../../core/run.js";
import { batchesOf, type FoundRow, type Many, withRoom } from "../../../db/batches.js";
import { eventsOf } from "../../../queue/event-pages.js";
import { type RunHead, readRunHead, runNotFound, runReader } from "../../../queue/records.js";
import { childrenOf } from "../../../sessions/run-list.js";
import type { ComponentInfo } from "../../../wire/discovery.js";
import { type EventAuthor, isShownInRun, wireEvent } from "../../../wire/events.js";
import { wireRun, wireRunSummary } from "../../../wire/run.js";
import type { AdmittedCall } from "../../http/route.js";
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

export function askerOf(call: AdmittedCall): Asker {
  const { admin, userId, confinedTo, scopes, claims } = call.caller;
  return { request: call.request, admin, userId, confinedTo, scopes, claims, reserve: reserveFor(call) };
}

/** A run outlasts its component, and a member need not be served, so this always finds a name. */
export async function authorOf(
  { catalog }: Service,
  call: AdmittedCall,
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

/** Elements of a list. A parent's room is released before its children are read, so a run of any size fits. */
export async function* runsText(
  context: RouteContext,
  call: AdmittedCall,
  found: Many<FoundRow>,
  view: View,
): JsonText {
  const reader = runReader(call.sql, view);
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
      const found = await childrenOf(call.sql, last.runId);
      const children = runsText(context, call, found, { wire: wireRun, outlines: view.outlines });
      yield* listFieldText(CHILDREN_FIELDS[last.componentType], children);
    }
    if (view.more) yield* view.more();
    // The parts of a run that was deleted meanwhile would have come to an early end, with no error.
    const hasParts = last.componentType !== "agent" || view.more;
    if (hasParts && !(await readRunHead(call.sql, last.runId))) throw runNotFound(last.runId);
    yield "}";
  }
}

async function* oneRunText(context: RouteContext, call: AdmittedCall, runId: string, view: View): JsonText {
  let isFound = false;
  for await (const piece of joined(runsText(context, call, [{ id: runId, weight: 0 }], view))) {
    isFound = true;
    yield piece;
  }
  if (!isFound) throw runNotFound(runId);
}

/** The run as it stands now. */
export async function shownRun(context: RouteContext, call: AdmittedCall, run: RunHead): Promise<Response> {
  const { name, eventsToSkip } = await authorOf(context.service, call, run);
  let model: string | undefined;
  const wire = (whole: Run): object => {
    ({ model } = whole);
    return wireRun(whole, name);
  };
  const events = (skipped: readonly string[]): JsonText =>
    eventsOf(call.sql, run, reserveFor(call), async function* (event) {
      if (!isNoneOf(skipped)(event) || !isShownInRun(event)) return;
      yield* elementText(await context.links.add(wireEvent(event, { name, model })));
    });
  const more = eventsToSkip && (() => listFieldText("events", events(eventsToSkip)));
  return jsonFrom(call, oneRunText(context, call, run.runId, { wire, more }));
}

export function shownSummary(context: RouteContext, call: AdmittedCall, runId: string): Promise<Response> {
  return jsonFrom(call, oneRunText(context, call, runId, { wire: wireRunSummary }));
}
