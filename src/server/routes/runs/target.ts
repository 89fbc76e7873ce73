import type { RunOptions } from "../../../agents/agent-options.js";
import { findRunHead, type Runner } from "../../../agents/runner.js";
import { noSuchComponent } from "../../../compose/catalog.js";
import type { ComponentInfo, ComponentRequest } from "../../../compose/source.js";
import { hasCode } from "../../../core/errors.js";
import type { ComponentType, Run } from "../../../core/run.js";
import { readRunOutline } from "../../../queue/records.js";
import type { RunHead } from "../../../queue/run-heads.js";
import { noSessionToContinue } from "../../../queue/submit.js";
import { findSession } from "../../../sessions/records.js";
import { frameSchema, type WireFrame } from "../../../wire/events.js";
import { type Action, owns, type ScopedAccess } from "../../access/caller.js";
import { eventStream } from "../../http/event-stream.js";
import { type Arrival, type ResponseSpec, withoutBody } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { endingInFailure, type Tail, withLinks } from "./frames.js";
import { askerOf, authorOf } from "./view.js";

/** A kind of thing that has runs. The run routes are made once for each. */
export class RunTarget {
  readonly type: ComponentType;
  /** The path of its runs. */
  readonly path: string;
  readonly context: RouteContext;

  constructor(type: ComponentType, context: RouteContext) {
    this.type = type;
    this.path = `/${type}s/{${type}_id}/runs`;
    this.context = context;
  }

  access(...actions: Action[]): ScopedAccess {
    return { resource: `${this.type}s`, actions, id: `${this.type}_id` };
  }

  /** The component that the path names. Nothing is built. */
  async describe(call: Arrival): Promise<ComponentInfo> {
    const id = call.param(`${this.type}_id`);
    const info = await this.context.service.catalog.describe(this.type, id, askerOf(call));
    if (info) return info;
    throw noSuchComponent(this.type, id);
  }

  /** The same for a new run, with the session and the user that the run is to have: credentials replace what was sent. */
  async open(
    call: Arrival,
    sent: Partial<Pick<ComponentRequest, "sessionId" | "userId" | "version" | "factoryInput">> &
      Pick<RunOptions, "requireSession">,
  ): Promise<{ runner: Runner } & Pick<RunOptions, "sessionId" | "userId" | "requireSession">> {
    const { catalog, db } = this.context.service;
    const { requireSession } = sent;
    const ids = { sessionId: call.caller.sessionId ?? sent.sessionId, userId: call.caller.userId ?? sent.userId };
    const opening = { ...askerOf(call), ...sent, ...ids };
    try {
      return { runner: await catalog.open(this.type, call.param(`${this.type}_id`), opening), ...ids, requireSession };
    } catch (error) {
      if (!requireSession || ids.sessionId === undefined || !hasCode(error, "invalid_request")) throw error;
      // A factory's input goes with its session, and the lack of it is then not the cause.
      const session = await findSession(await db.open(), ids.sessionId);
      throw session && session.userId === ids.userId ? error : noSessionToContinue(ids.sessionId);
    }
  }

  /** The run that the path names. Another user's, or another session's, is as good as none. */
  async findHead(call: Arrival, sessionId: string | undefined): Promise<RunHead | undefined> {
    const run = await findRunHead(await this.context.service.queue(), await this.describe(call), call.param("run_id"));
    return run && owns(call.caller, run) && (sessionId ?? run.sessionId) === run.sessionId ? run : undefined;
  }

  /** The same with its outline, which has the calls that wait for an answer. */
  async findRun(call: Arrival, sessionId: string | undefined): Promise<Run | undefined> {
    const head = await this.findHead(call, sessionId);
    return head && readRunOutline(await this.context.service.db.open(), head.runId);
  }

  /** A run's frames as they leave the server, by any transport. */
  async tail(
    call: Arrival,
    run: RunHead,
    afterIndex: number,
    frames: (tail: Tail) => AsyncGenerator<WireFrame>,
  ): Promise<(signal: AbortSignal) => AsyncGenerator<WireFrame>> {
    const { service, links, onError } = this.context;
    const [queue, author] = await Promise.all([service.queue(), authorOf(service, call, run)]);
    const { hold } = withoutBody(call).memory;
    // Not the run itself, which may be large, and would be kept for as long as the stream is open.
    const { runId, sessionId, componentType, componentId, status } = run;
    return (signal) => {
      const tail = {
        queue,
        run: { runId, sessionId, componentType, componentId, status },
        author,
        afterIndex,
        signal,
        hold,
      };
      return endingInFailure(withLinks(frames(tail), links), tail, onError);
    };
  }

  async stream(
    call: Arrival,
    run: RunHead,
    afterIndex: number,
    frames: (tail: Tail) => AsyncGenerator<WireFrame>,
  ): Promise<Response> {
    const { settings, waits } = this.context;
    const { request } = call;
    return eventStream({
      begin: () => waits.begin(request),
      frames: await this.tail(call, run, afterIndex, frames),
      keepAliveSeconds: settings.keepAliveSeconds,
      // A run that waits its turn has no event yet, and these are the only way to learn what to cancel or resume.
      headers: { "x-run-id": run.runId, "x-session-id": encodeURIComponent(run.sessionId) },
    });
  }
}

export const STREAM_ANSWER = {
  description: "Server-sent events, each with one line of JSON",
  content: { "text/event-stream": frameSchema },
} satisfies ResponseSpec;
