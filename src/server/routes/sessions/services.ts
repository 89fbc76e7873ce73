import { z } from "zod";
import { sessionHostOf } from "../../../agents/files/host.js";
import { SessionServices } from "../../../agents/services.js";
import { rebuiltRunner } from "../../../compose/factory/session.js";
import { BACKLOG_BYTES } from "../../../core/backlog.js";
import { pageSchema } from "../../../wire/fields.js";
import { acceptedRunSchema, wireRunSchema } from "../../../wire/run.js";
import { runHeadersSchema } from "../../../wire/run-requests.js";
import {
  serviceChangeQuerySchema,
  serviceListQuerySchema,
  serviceLogQuerySchema,
  serviceRemovalQuerySchema,
  serviceRequestSchema,
  serviceStatusSchema,
  wireService,
} from "../../../wire/services.js";
import { json } from "../../http/responses.js";
import { type AdmittedCall, jsonAnswer, type Route, route } from "../../http/route.js";
import { textStream } from "../../http/text-stream.js";
import type { RouteContext } from "../context.js";
import type { FileLookup } from "../files/lookup.js";
import { pageOf } from "../files/paging.js";
import { answerOnceCommitted } from "../runs/answer.js";
import { askerOf } from "../runs/view.js";
import { actingAgent } from "./acting-agent.js";
import { sessionAccess, visibleSession } from "./lookup.js";

type SessionCall = AdmittedCall & { query: { user_id?: string } };

const PATH = "/sessions/{session_id}/services";
const TAG = "Services";
const NO_SANDBOX = "the session's agent has no sandbox";

/** The routes that declare a session's services, and read their state and logs. */
export function serviceRoutes(context: RouteContext, lookup: FileLookup): Route[] {
  const { service } = context;

  /** The agent's own services are part of the answer, so it has to be found, or built. */
  async function toRead(call: SessionCall): Promise<SessionServices> {
    const session = await visibleSession(call);
    const { sessionId, userId, componentType, componentId, runs } = session;
    const built =
      runs || componentId === undefined
        ? await rebuiltRunner(service, sessionId)
        : await service.catalog.open(componentType, componentId, { ...askerOf(call), sessionId, userId });
    return lookup.handleOf(session, built).services;
  }

  async function toChange(
    call: SessionCall,
    agent_id?: string,
  ): Promise<{ services: SessionServices; requireSession: boolean }> {
    const { runner, userId, requireSession } = await actingAgent(service, call, { agent_id });
    return { services: new SessionServices(sessionHostOf(runner), call.param("session_id"), userId), requireSession };
  }

  const changing = {
    path: `${PATH}/{name}`,
    tag: TAG,
    access: sessionAccess("exec"),
    headers: runHeadersSchema,
    answers: {
      200: jsonAnswer("The run, which has committed", wireRunSchema),
      202: jsonAnswer("The run is queued", acceptedRunSchema),
    },
  };
  const errors = {
    403: "A missing scope, or another user's session",
    409: "The run was cancelled, or the Idempotency-Key was used for a different request",
    429: "The queue is full. See Retry-After",
    500: "The run failed, and nothing has changed",
  };

  return [
    route(
      {
        method: "put",
        ...changing,
        operationId: "set_service",
        summary: "Declare a service and start it",
        description:
          "A run of its own, in its place among the session's turns. One of the same name is replaced, and started " +
          "anew even if it is the same. The answer does not wait for the port to open.",
        query: serviceChangeQuerySchema,
        body: serviceRequestSchema,
        errors: { ...errors, 400: `A bad name, a port that another service has, too many services, or ${NO_SANDBOX}` },
      },
      async (call) => {
        const { services, requireSession } = await toChange(call, call.query.agent_id);
        const options = { idempotencyKey: call.headers["idempotency-key"], requireSession };
        const run = await services.queueSet(call.param("name"), call.body, options, false);
        return answerOnceCommitted(context, call, run, call.query.background);
      },
    ),
    route(
      {
        method: "get",
        path: PATH,
        operationId: "list_services",
        tag: TAG,
        summary: "List a session's services, with their state",
        description: "It does not wake the computer.",
        access: sessionAccess("read"),
        query: serviceListQuerySchema,
        answers: { 200: jsonAnswer("By name", pageSchema(serviceStatusSchema)) },
        errors: { 400: `Malformed input, or ${NO_SANDBOX}` },
      },
      async (call) => json(await pageOf((await (await toRead(call)).list()).map(wireService), call.query)),
    ),
    route(
      {
        method: "get",
        path: `${PATH}/{name}/log`,
        operationId: "read_service_log",
        tag: TAG,
        summary: "Read or follow a service's log",
        description:
          "It wakes a frozen computer, and restores none. If there is no computer, or it goes, the last line says so.",
        access: sessionAccess("read"),
        query: serviceLogQuerySchema,
        answers: { 200: { description: "Its standard output and error", content: { "text/plain": z.string() } } },
        errors: { 400: `Malformed input, or ${NO_SANDBOX}` },
      },
      async (call) => {
        const services = await toRead(call);
        const { follow } = call.query;
        await call.memory.hold(BACKLOG_BYTES);
        return textStream(context, call, (signal) => services.openLog(call.param("name"), { follow, signal }));
      },
    ),
    route(
      {
        method: "delete",
        ...changing,
        operationId: "remove_service",
        summary: "Stop a service for good",
        description: "A run of its own. It also turns off, for this session, one that the agent's options declare.",
        query: serviceRemovalQuerySchema,
        errors: { ...errors, 400: `A bad name, or ${NO_SANDBOX}` },
      },
      async (call) => {
        const { services } = await toChange(call);
        const options = { idempotencyKey: call.headers["idempotency-key"] };
        const run = await services.queueRemove(call.param("name"), options, false);
        return answerOnceCommitted(context, call, run, call.query.background);
      },
    ),
  ];
}
