import { prepareEnvironment } from "../../../agents/environments.js";
import type { PreparedEnvironment } from "../../../core/environment.js";
import { hasCode, TurnholdError } from "../../../core/errors.js";
import type { Sql } from "../../../db/sql.js";
import { readRunHead } from "../../../queue/records.js";
import { environmentNotFound, findEnvironment, shownEnvironment } from "../../../sessions/environments.js";
import {
  type EnvironmentFrame,
  environmentSchema,
  prepareFrameSchema,
  prepareRequestSchema,
  wireEnvironment,
} from "../../../wire/environments.js";
import type { WireFrame } from "../../../wire/event-schemas.js";
import { eventStream } from "../../http/event-stream.js";
import { json } from "../../http/responses.js";
import { type AdmittedCall, jsonAnswer, type Route, route, withoutBody } from "../../http/route.js";
import { stoppedWaiting } from "../../http/waits.js";
import type { RouteContext } from "../context.js";
import { whileWanted } from "../files/lookup.js";
import { errorFrame, eventFrames } from "../runs/frames.js";
import { outgoingFrames } from "../runs/stream.js";
import type { RunTarget } from "../runs/target.js";
import { TAG } from "./environments.js";

type Build = Pick<PreparedEnvironment, "environmentId" | "runId" | "status">;

async function current(sql: Sql, { environmentId }: Build): Promise<PreparedEnvironment> {
  const found = await findEnvironment(sql, environmentId);
  if (found) return shownEnvironment(found);
  throw environmentNotFound(environmentId);
}

async function awaitEnvironment({ service, waits }: RouteContext, call: AdmittedCall, build: Build): Promise<Response> {
  const wait = waits.begin(call.request);
  try {
    await (await service.queue()).watch.rest(build.runId, wait.signal);
  } catch (error) {
    if (wait.signal.aborted) throw stoppedWaiting(call.request, "the build goes on. Ask again to wait for it.");
    if (!hasCode(error, "run_not_found")) throw error;
  } finally {
    wait.abort();
  }
  call.memory.refusable = false;
  return json(wireEnvironment(await current(call.sql, build)));
}

/** Not the run's last event, which has the metadata of whoever began the build: perhaps another user of its scope. */
const isOfTheWork = ({ event }: WireFrame): boolean => event === "CustomEvent" || event.startsWith("ToolCall");

async function buildStream(context: RouteContext, call: AdmittedCall, build: Build): Promise<Response> {
  const head = build.status === "building" ? await readRunHead(call.sql, build.runId) : undefined;
  const events = head && (await outgoingFrames(context, call, head, -1, eventFrames));
  return eventStream(context, call.request, async function* (signal): AsyncGenerator<WireFrame | EnvironmentFrame> {
    for await (const frame of events?.(signal) ?? []) if (isOfTheWork(frame)) yield frame;
    try {
      const environment = wireEnvironment(await current(call.sql, build));
      // Otherwise the stream was cut short, and its client asks again.
      if (environment.status !== "building") yield { event: "environment", environment };
    } catch (error) {
      if (!(error instanceof TurnholdError)) call.onError(error);
      yield errorFrame(error);
    }
  });
}

export function prepareRoute(target: RunTarget): Route {
  const { context } = target;
  return route(
    {
      method: "post",
      path: "/agents/{agent_id}/environments",
      operationId: "prepare_environment",
      tag: TAG,
      summary: "Prepare an environment",
      description:
        "Builds it ahead of the sessions that will start from it, unless there is a fresh one at the same commit. " +
        "Asking again joins the same build, and disconnecting does not stop it.",
      access: target.access("run"),
      body: prepareRequestSchema,
      answers: {
        200: {
          description: "The environment, ready or failed. With stream, its build's calls and progress come first",
          content: { "application/json": environmentSchema, "text/event-stream": prepareFrameSchema },
        },
        202: jsonAnswer("It is being built", environmentSchema),
      },
      errors: {
        403: "A missing scope, a repository that the operator's rule refuses, or a ref from a caller who is no operator",
        404: "No such agent, or the environment was dropped while it was built",
        424: "The repository or its ref could not be read",
      },
    },
    async (call) => {
      const { workspace, metadata, stream, background } = call.body;
      // A pull request's install script must not reach the other sessions of the scope.
      if (workspace.ref !== undefined && !call.caller.admin) {
        const message = "Only an operator can prepare an environment from a ref. Leave it out, or use the admin scope.";
        throw new TurnholdError("permission_denied", message);
      }
      const { runner, userId } = await target.open(call, call.body);
      const options = { userId, metadata, signal: whileWanted(call.request), remote: true, wait: false };
      const environment = await prepareEnvironment(runner, workspace, options);
      // Not the environment, whose set-up command may be large, and would be kept for as long as the request waits.
      const { environmentId, runId, status } = environment;
      if (stream) return buildStream(context, withoutBody(call), { environmentId, runId, status });
      if (background || status !== "building")
        return json(wireEnvironment(environment), status === "building" ? 202 : 200);
      return awaitEnvironment(context, withoutBody(call), { environmentId, runId, status });
    },
  );
}
