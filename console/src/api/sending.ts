import type { TurnholdClient } from "../../../src/client/index.js";
import { clientOver } from "./client.js";

function responseOf(request: XMLHttpRequest): Response {
  const lines = request.getAllResponseHeaders().matchAll(/([^:\s]+): (.*)/g);
  const headers = Array.from(lines, ([, name = "", value = ""]): [string, string] => [name, value]);
  return new Response(request.responseText || null, { status: request.status, headers });
}

/** A client that tells what share of each request's body has left, which `fetch` cannot. It does not stream answers. */
export function clientWithProgress(onProgress: (share: number) => void): TurnholdClient {
  return clientOver(
    (url, { method = "GET", headers, body, signal }) =>
      new Promise((resolve, reject) => {
        signal?.throwIfAborted();
        const request = new XMLHttpRequest();
        request.open(method, url);
        for (const [name, value] of new Headers(headers)) request.setRequestHeader(name, value);
        request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
        request.onload = () => resolve(responseOf(request));
        request.onerror = () => reject(new TypeError("Failed to fetch"));
        request.onabort = () => reject(signal?.reason);
        signal?.addEventListener("abort", () => request.abort());
        onProgress(0);
        request.send(body as Blob | string | null);
      }),
  );
}
