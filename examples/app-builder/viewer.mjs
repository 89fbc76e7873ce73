// Stands in for a browser. Each request has a new connection, so the balancer sends them to the replicas in turn.
import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";

/** Browsers take every name under localhost for loopback, but Node asks the system, which may not. */
async function open(url, method) {
  const { host, port, pathname: path } = new URL(url);
  const sent = request({ host: "127.0.0.1", port, path, method, headers: { host }, agent: false }).end();
  const [response] = await once(sent, "response");
  if (response.statusCode !== 200) throw new Error(`The preview gave ${response.statusCode}: ${await text(response)}`);
  return response;
}

/** The page's heading and button, and which process of the app served it. */
export async function view(url, method = "GET") {
  const response = await open(url, method);
  const [, heading, likes] = /<h1>(.*)<\/h1>.*<button>(.*)<\/button>/s.exec(await text(response));
  return { shows: `"${heading}", ${likes}`, process: response.headers["x-process"] };
}

/** Resolves once it is listening, as the page's script does. `changed` resolves when the page would reload. */
export async function watch(url) {
  const events = await open(new URL("/changes", url));
  const changed = async () => {
    for await (const chunk of events) if (chunk.includes("data: changed")) return;
    throw new Error("The page's event stream ended.");
  };
  return { changed: changed() };
}
