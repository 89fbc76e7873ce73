import { once } from "node:events";
import { realpathSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { WebSocket } from "ws";
import { packageDir } from "../../src/core/folders.js";

// Node may not resolve a name under localhost, so these connect to loopback and send the name as Host.

/** Begins a request to a preview. `port` is another replica's than the one in the URL. */
export function beginVisit(url, { path = "/", port = new URL(url).port, headers = {}, ...options } = {}) {
  const all = { host: new URL(url).host, ...headers };
  const sent = request({ host: "127.0.0.1", port, path, headers: all, agent: false, ...options });
  onTestFinished(() => void sent.on("error", () => {}).destroy());
  return { sent, answered: once(sent, "response").then(([response]) => response) };
}

export async function visit(url, { body = undefined, ...options } = {}) {
  const { sent, answered } = beginVisit(url, options);
  sent.end(body);
  const response = await answered;
  const bytes = await buffer(response);
  return { status: response.statusCode, headers: response.headers, bytes, text: bytes.toString() };
}

/** Rejects with the status in its message if the handshake is refused. */
export async function openPreviewSocket(
  url,
  { path = "/", port = new URL(url).port, protocols = [], headers = {} } = {},
) {
  const socket = new WebSocket(`ws://127.0.0.1:${port}${path}`, protocols, {
    headers: { host: new URL(url).host, ...headers },
  });
  onTestFinished(() => socket.terminate());
  await once(socket, "open");
  return socket.on("error", () => {});
}

/** What a browser sends for a page. */
export const NAVIGATION = { accept: "text/html", "sec-fetch-mode": "navigate", "sec-fetch-dest": "document" };

const MODULES = realpathSync(join(packageDir(), "node_modules"));

/** This project's own Vite, for a computer with no network: give `readOnlyPaths` to the local sandbox. */
export const VITE = {
  readOnlyPaths: [MODULES],
  service: { command: `node ${MODULES}/vite/bin/vite.js`, port: 5173 },
};
