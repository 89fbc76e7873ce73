import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { gatewayPathOf } from "../../core/git-gateway.js";

/** Asks the gateway for something below `info/lfs/objects` of one repository. Throws what it says of an error. */
export type AskLfs = (method: string, path: string, body?: string | Readable) => Promise<IncomingMessage>;

export function lfsAt(port: number, url: string): AskLfs {
  return async (method, end, body = "") => {
    const path = `${gatewayPathOf(url)}/info/lfs/objects/${end}`;
    // An agent of its own, since the global one may be set to use a proxy.
    const asking = request({ host: "127.0.0.1", port, method, path, agent: new Agent() });
    if (body instanceof Readable) body.on("error", (error) => asking.destroy(error)).pipe(asking);
    else asking.end(body);
    const [answer] = (await once(asking, "response")) as [IncomingMessage];
    if (answer.statusCode === 200) return answer;
    const said = await text(answer);
    throw new Error(said.startsWith("{") ? (JSON.parse(said) as { message: string }).message : said.trim());
  };
}
