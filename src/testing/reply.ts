import type { ServerResponse } from "node:http";
import type { Usage } from "../protocol/turn.js";
import type { Answer, Dialect, Json } from "./dialect.js";
import type { ModelRequest, Reply } from "./script.js";

/** Counts that differ from each other and between requests, so that a client which mixes them up is caught. */
export function countTokens(raw: string, answer?: Answer): Usage {
  // Capped, or a large attachment would make a harness believe that its context is full.
  const inputTokens = Math.min(Math.ceil(raw.length / 4), 40_000 + (raw.length % 10_000)) + 20;
  return {
    inputTokens,
    outputTokens: Math.ceil(JSON.stringify(answer ?? "").length / 4) + 2,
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

function answerIn(reply: Exclude<Reply, { status: number }>): Answer {
  if ("cut" in reply) return { text: "[scripted] This answer is cut" };
  if ("hang" in reply) return { text: reply.text ?? "" };
  if (["text", "shell", "tool", "parallel", "output"].some((key) => key in reply)) return reply;
  throw new Error(
    `${JSON.stringify(reply)} is not a reply. Use text, shell, tool, parallel, output, status, cut or hang.`,
  );
}

/** Sends the reply, and records on the request the usage that it reports. */
export function sendReply(dialect: Dialect, request: ModelRequest, reply: Reply, response: ServerResponse): void {
  if ("status" in reply) {
    const { message = `Scripted ${reply.status}` } = reply;
    sendJson(response, reply.status, dialect.error(reply.status, message), reply.headers);
    return;
  }
  const answer = answerIn(reply);
  const counted = countTokens(request.raw, answer);
  const { whole, opening, closing, usage, openingUsage } = dialect.render(answer, request.body, counted);
  const streamed = dialect.streams(request);
  response.writeHead(200, { "content-type": streamed ? "text/event-stream" : "application/json" });
  if ("cut" in reply || "hang" in reply) {
    if (streamed) Object.assign(request.usage, openingUsage);
    response.write(streamed ? eventStream(opening) : "{", () => {
      if ("cut" in reply) response.destroy();
    });
    return;
  }
  Object.assign(request.usage, usage);
  response.end(streamed ? eventStream([...opening, ...closing]) : JSON.stringify(whole));
}
