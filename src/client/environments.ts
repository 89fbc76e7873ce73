import type { EventSourceMessage } from "eventsource-parser";
import { TurnholdError } from "../core/errors.js";
import type { EnvironmentFrame, environmentQuerySchema, prepareRequestSchema } from "../wire/environments.js";
import type { WireFrame } from "../wire/event-schemas.js";
import { path, type ServerConnection } from "./connection.js";
import { readStream } from "./event-source.js";
import type { CallOptions, Environment, Fields, Page, RunEvent } from "./types.js";

type PrepareFields = Fields<typeof prepareRequestSchema>;

/**
 * @example
 * await client.agent("coder").prepare({ workspace: { repository, setup: "npm ci" }, user_id: "ada" });
 */
export interface PrepareRequest extends Omit<PrepareFields, "stream"> {
  workspace: NonNullable<PrepareFields["workspace"]>;
}

/**
 * @example
 * await client.agent("coder").prepare({ workspace }, { onEvent: ({ event }) => console.log(event) });
 */
export interface ClientPrepareOptions extends CallOptions {
  /** Hears each event of the build once, such as the set-up command's output. Not with `background`. */
  onEvent?: ((event: RunEvent) => void) | undefined;
}

/** The prepared environments that the caller may see: an operator all, and a user their own. */
export class EnvironmentsClient {
  readonly #connection: ServerConnection;

  /** @internal */
  constructor(connection: ServerConnection) {
    this.#connection = connection;
  }

  /** The newest first. */
  list(query: Fields<typeof environmentQuerySchema> = {}, options: CallOptions = {}): Promise<Page<Environment>> {
    return this.#connection.json({ ...options, path: "/environments", query });
  }

  /** The sessions that started from it keep their files. The next one builds another. */
  async drop(environmentId: string, options: CallOptions = {}): Promise<void> {
    await this.#connection.remove({ ...options, path: path`/environments/${environmentId}` }, "environment_not_found");
  }
}

/** A build can take longer than a proxy lets a request be silent, so it is streamed. Asking again joins the same build. */
export async function prepareEnvironmentAt(
  connection: ServerConnection,
  agentPath: string,
  request: PrepareRequest,
  { onEvent, ...options }: ClientPrepareOptions,
): Promise<Environment> {
  const call = { method: "POST", path: `${agentPath}/environments` } as const;
  if (request.background) return connection.json({ ...options, ...call, json: request });
  let last: RunEvent | undefined;
  const reader = {
    done: false,
    request: () => ({ ...call, json: { ...request, stream: true } }),
    take({ data }: EventSourceMessage): (RunEvent | EnvironmentFrame)[] {
      const frame: WireFrame | EnvironmentFrame = JSON.parse(data);
      if (frame.event === "error") throw new TurnholdError(frame.error_type, frame.error);
      if (frame.event === "environment") return [frame];
      if (!("event_index" in frame) || (frame.run_id === last?.run_id && frame.event_index <= last.event_index))
        return [];
      last = frame;
      return [frame];
    },
  };
  const frames = readStream(connection, reader, options);
  for await (const frame of frames) {
    if (frame.event === "environment") return frame.environment;
    onEvent?.(frame);
  }
  throw connection.failureOf(new Error("the stream ended early"));
}
