import type { ServedAgent } from "../../components/service.js";
import type { Run } from "../../protocol/run.js";
import { frameSchema, type WireFrame } from "../../protocol/wire/events.js";
import { type Action, owns, type ScopedAccess } from "../access/caller.js";
import { eventStream } from "../http/event-stream.js";
import { HttpError, quoted } from "../http/responses.js";
import type { Answer, Arrival } from "../http/route.js";
import type { RouteContext } from "./context.js";
import { endingInFailure, type Tail } from "./run-frames.js";

/** A kind of thing that has runs. The run routes are made once for each. */
export class RunTarget {
  readonly type: "agent" | "team" | "workflow";
  /** The path of its runs. */
  readonly path: string;
  readonly context: RouteContext;
  readonly #served: ReadonlyMap<string, ServedAgent>;

  constructor(type: RunTarget["type"], served: ReadonlyMap<string, ServedAgent>, context: RouteContext) {
    this.type = type;
    this.path = `/${type}s/{${type}_id}/runs`;
    this.context = context;
    this.#served = served;
  }

  access(...actions: Action[]): ScopedAccess {
    return { resource: `${this.type}s`, actions, id: `${this.type}_id` };
  }

  component({ param }: Arrival): ServedAgent {
    const id = param(`${this.type}_id`);
    const component = this.#served.get(id);
    if (component) return component;
    throw new HttpError(
      404,
      `There is no ${this.type} with the ${this.type}_id ${quoted(id)}. GET /${this.type}s lists them.`,
    );
  }

  /** The run that the path names. Another user's, or another session's, is as good as none. */
  async findRun(call: Arrival, sessionId: string | undefined): Promise<Run | undefined> {
    const run = await this.component(call).getRun(call.param("run_id"));
    return run && owns(call.caller, run) && (sessionId ?? run.sessionId) === run.sessionId ? run : undefined;
  }

  async stream(
    call: Arrival,
    run: Run,
    afterIndex: number,
    frames: (tail: Tail) => AsyncGenerator<WireFrame>,
  ): Promise<Response> {
    const { service, settings, waits, onError } = this.context;
    const queue = await service.queue();
    const author = this.component(call);
    return eventStream({
      begin: () => waits.begin(call.request),
      frames: (signal) => {
        const tail = { queue, run, author, afterIndex, signal };
        return endingInFailure(frames(tail), tail, onError);
      },
      keepAliveSeconds: settings.keepAliveSeconds,
      // A run that waits its turn has no event yet, and these are the only way to learn what to cancel or resume.
      headers: { "x-run-id": run.runId, "x-session-id": encodeURIComponent(run.sessionId) },
    });
  }
}

export const STREAM_ANSWER = {
  description: "Server-sent events, each with one line of JSON",
  content: { "text/event-stream": frameSchema },
} satisfies Answer;
