import { expect } from "vitest";
import { eventually } from "./agents.js";

/** Services for tests. Each computer has a loopback of its own, so their ports never clash. */

/** Says that it has started, and answers every request with `text`. */
export const webService = (text = "hello", port = 8123) => ({
  command: `node -e 'require("http").createServer((_, r) => r.end("${text}")).listen(${port}, () => console.log("serving ${text}"))'`,
  port,
});

export const IDLE_SERVICE = { command: "echo idling; sleep 1000" };

/** A prompt's line that has the scripted model call a tool. */
export const callLine = (tool: string, args: object) => `@ ${tool} ${JSON.stringify(args)}`;
export const startLine = (name: string, service: object) => callLine("start_service", { name, ...service });

/** A prompt's line that prints what a port answers, once it is open. */
export const fetchLine = (port = 8123) =>
  `$ until node -e 'fetch("http://localhost:${port}").then((r) => r.text()).then((t) => console.log("got " + t), () => process.exit(1))'; do sleep 0.05; done`;

export const namesIn = async (session) => (await session.services.list()).map(({ name }) => name);

export const untilState = (session, name: string, state: string) =>
  eventually(async () =>
    expect(await session.services.list()).toContainEqual(expect.objectContaining({ name, state })),
  );

/** Reads a log on until it has shown this, and leaves it open. */
export async function logUntil(log: AsyncIterator<string>, pattern: RegExp) {
  let text = "";
  while (!pattern.test(text)) {
    const { done, value } = await log.next();
    if (done) throw new Error(`The log ended without ${pattern}: ${text}`);
    text += value;
  }
  return text;
}
