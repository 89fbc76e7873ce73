import type { ServerResponse } from "node:http";
import type { Json } from "../core/json.js";
import type { Usage } from "../core/turn.js";
import type { ApiError, Dialect } from "./dialect.js";
import type { ReplyTimer } from "./pace.js";
import type {
  ErrorName,
  ErrorReply,
  Fault,
  Generation,
  ModelRequest,
  Reply,
  SideReply,
  SideRequest,
} from "./script.js";

/** Counts that differ from each other and between requests, so that a client which mixes them up is caught. */
function countTokens(raw: string, answer?: Generation): Usage {
  // Capped, or a large attachment would make a harness believe that its context is full.
  const inputTokens = Math.min(Math.ceil(raw.length / 4), 40_000 + (raw.length % 10_000)) + 20;
  return {
    inputTokens,
    outputTokens: Math.ceil(JSON.stringify(answer ? { ...answer, pace: undefined } : "").length / 4) + 2,
    cacheReadTokens: Math.floor(inputTokens / 2),
    cacheWriteTokens: Math.floor(inputTokens / 7),
  };
}

export function sendJson(response: ServerResponse, status: number, body: Json, headers?: Record<string, string>): void {
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));
}

function eventStream(events: Json[]): string {
  return events
    .map((event) => `${event.type ? `event: ${event.type}\n` : ""}data: ${JSON.stringify(event)}\n\n`)
    .join("");
}

function namedError(dialect: Dialect, name: ErrorName): ApiError {
  if (Object.hasOwn(dialect.errors, name)) return dialect.errors[name];
  throw new Error(`${JSON.stringify(name)} is not an error. Use ${Object.keys(dialect.errors).join(", ")}.`);
}

function isError(reply: Reply | SideReply): reply is ErrorReply {
  return "status" in reply || "error" in reply;
}

function isFault(reply: Reply): reply is Fault {
  return "streamError" in reply || "cut" in reply || "hang" in reply;
}

export function sendError(dialect: Dialect, reply: ErrorReply, response: ServerResponse): void {
  const known = "error" in reply ? namedError(dialect, reply.error) : { ...reply, message: `Scripted ${reply.status}` };
  const { message = known.message, type = known.type, code = known.code } = reply;
  sendJson(response, known.status, dialect.error({ ...known, message, type, code }), reply.headers);
}

function answerIn(reply: Generation | Fault): Generation {
  if ("streamError" in reply) return reply.text ? { text: reply.text } : { parts: [] };
  if ("cut" in reply) return { text: reply.text ?? "[scripted] This answer is cut" };
  if ("hang" in reply) return { text: reply.text ?? "" };
  if (["text", "shell", "ask", "todos", "tool", "parallel", "parts", "output"].some((key) => key in reply))
    return reply;
  throw new Error(
    `${JSON.stringify(reply)} is not a reply. ` +
      "Use text, shell, ask, todos, tool, parallel, parts, output, status, error, streamError, cut or hang.",
  );
}

/** Writes all but the last of the events as their share of the tokens is made, and gives back what is left. */
async function writeGradually(
  events: Json[],
  tokens: number,
  pacer: ReplyTimer,
  response: ServerResponse,
): Promise<Json[]> {
  if (!pacer.isGradual) return events;
  for (const [index, event] of events.slice(0, -1).entries()) {
    response.write(eventStream([event]));
    await pacer.reach((tokens * (index + 1)) / (events.length - 1));
  }
  return events.slice(-1);
}

/** Sends the reply, and records on the request the usage that it reports. */
export async function sendReply(
  dialect: Dialect,
  request: ModelRequest,
  reply: Reply,
  pacer: ReplyTimer,
  response: ServerResponse,
): Promise<void> {
  await pacer.reach(0);
  if (isError(reply)) return sendError(dialect, reply, response);
  const streamed = dialect.streams(request);
  if ("streamError" in reply && !streamed) {
    return sendError(dialect, { error: reply.streamError, message: reply.message }, response);
  }
  const failure = "streamError" in reply && {
    ...namedError(dialect, reply.streamError),
    ...(reply.message && { message: reply.message }),
  };
  const answer = answerIn(reply);
  const rendered = dialect.render(answer, request.body, countTokens(request.raw, answer), pacer.split);
  const { whole, opening, closing, usage, openingUsage } = rendered;

  if (!streamed) await pacer.reach(usage.outputTokens);
  response.writeHead(200, { "content-type": streamed ? "text/event-stream" : "application/json" });
  if (streamed && opening.length > 0) Object.assign(request.usage, openingUsage);
  const rest = streamed ? await writeGradually(opening, usage.outputTokens, pacer, response) : [];
  if (failure) {
    response.end(eventStream([...rest, ...rendered.failing(failure)]));
  } else if (isFault(reply)) {
    response.write(streamed ? eventStream(rest) : "{", () => {
      if ("cut" in reply) response.destroy();
    });
  } else {
    Object.assign(request.usage, usage);
    response.end(streamed ? eventStream([...rest, ...closing]) : JSON.stringify(whole));
  }
}

export function sendSideReply(
  dialect: Dialect,
  request: SideRequest,
  reply: SideReply,
  response: ServerResponse,
): void {
  if (isError(reply)) {
    sendError(dialect, reply, response);
    return;
  }
  const usage = countTokens(request.raw);
  if (request.kind === "compact") Object.assign(request.usage, usage);
  sendJson(response, 200, dialect.renderSide(request, reply, usage));
}
