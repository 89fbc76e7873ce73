import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { parseLine } from "../file-lines.js";
import { replyTo, type ToolServer } from "../tool-server.js";

/** Where Codex finds the tool server. */
export interface ToolPort {
  number: number;
  url: string;
  headers: Record<string, string>;
  close(): void;
}

/**
 * Serves MCP on a loopback port. Codex's `dynamicTools` would need no port, but they are fixed when a conversation
 * starts, and its hooks cannot call them.
 */
export async function openToolPort(tools: ToolServer): Promise<ToolPort> {
  // Any process of the machine can reach the port.
  const authorization = Buffer.from(`Bearer ${randomBytes(24).toString("hex")}`);
  const serve = async (request: IncomingMessage, response: ServerResponse): Promise<ServerResponse> => {
    const given = Buffer.from(request.headers.authorization ?? "");
    if (given.length !== authorization.length || !timingSafeEqual(given, authorization)) {
      return response.writeHead(403, { connection: "close" }).end();
    }
    if (request.method !== "POST") return response.writeHead(405).end();
    const message = parseLine(await text(request));
    if (!message) return response.writeHead(400).end();
    const reply = await replyTo(tools, message);
    if (!reply) return response.writeHead(202).end();
    return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(reply));
  };
  // An idle timeout would fire as a frozen computer thaws, just when Codex reuses the connection.
  const server = createServer({ keepAliveTimeout: 0, noDelay: true }, (request, response) => {
    serve(request, response).catch(() => response.destroy());
  });
  server.on("connection", (socket) => socket.unref());
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  const { port } = server.address() as AddressInfo;
  return {
    number: port,
    url: `http://127.0.0.1:${port}/mcp`,
    headers: { authorization: authorization.toString() },
    close: () => server.close().closeAllConnections(),
  };
}
