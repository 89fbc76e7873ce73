import type { IncomingMessage, OutgoingHttpHeaders } from "node:http";
import { withoutEndSlashes } from "../../core/git-gateway.js";
import { gitAuthorization, gitServerText } from "../../core/git-token.js";
import { ProxyError } from "../dialer.js";
import { EchoMask, secretsIn } from "../secrets/echoes.js";
import { type HostRequest, hostRequest } from "./host-request.js";
import type { GitRemote, RemoteAnswer, ServiceCall } from "./remote.js";

const MAX_ERROR_BYTES = 4096;

/** What the server said, if that is short plain text. Some quote the credentials that they refused. */
async function wordsOf(response: IncomingMessage, token: string | undefined): Promise<string> {
  if (!response.headers["content-type"]?.startsWith("text/plain")) return "";
  let text = "";
  for await (const piece of response.setEncoding("utf8")) {
    text += piece;
    // To cut it could leave half of a token, which would not be recognised.
    if (text.length > MAX_ERROR_BYTES) return "";
  }
  return gitServerText(text, token);
}

/** A server's hook can quote a request too. The mask keeps every length, and so git's framing. */
async function* masked(response: IncomingMessage, authorization: string): AsyncGenerator<Buffer> {
  const mask = new EchoMask(secretsIn(new Map([["authorization", authorization]])));
  for await (const piece of response) yield mask.push(piece);
  yield mask.end();
}

/** A repository on an http or https server. No header of the client's reaches it, and none of its own comes back. */
export class HttpRemote implements GitRemote {
  readonly #url: string;
  readonly #token: () => Promise<string | undefined>;

  constructor(url: string, token: () => Promise<string | undefined>) {
    this.#url = url;
    this.#token = token;
  }

  async call({ service, protocol, body }: ServiceCall, signal: AbortSignal): Promise<RemoteAnswer> {
    const headers: OutgoingHttpHeaders = {
      ...(protocol && { "git-protocol": protocol }),
      ...(body && { "content-type": `application/x-${service}-request`, accept: `application/x-${service}-result` }),
      ...(body?.length !== undefined && { "content-length": body.length }),
      ...(body?.isZipped && { "content-encoding": "gzip" }),
    };
    const path = body ? service : `info/refs?service=${service}`;
    const response = await this.#send(path, { method: body ? "POST" : "GET", headers, body: body?.bytes, signal });
    const type = `application/x-${service}-${body ? "result" : "advertisement"}`;
    if (response.type.startsWith(type)) return { isSmart: true, body: response.body };
    if (!body && !response.type.includes("html")) return { isSmart: false, body: response.body };
    throw new ProxyError(502, `${this.#url} did not answer as a git server does.`);
  }

  async file(path: string, signal: AbortSignal): Promise<RemoteAnswer> {
    return { isSmart: false, body: (await this.#send(path, { method: "GET", headers: {}, signal })).body };
  }

  async #send(path: string, request: HostRequest): Promise<{ type: string; body: AsyncIterable<Buffer> }> {
    const token = await this.#token();
    const headers = {
      // Some servers speak git only to a client that is named so.
      ...{ "user-agent": "git/2 (turnhold)", accept: "*/*", pragma: "no-cache", ...request.headers },
      ...(token && { authorization: gitAuthorization(token) }),
    };
    const response = await hostRequest(new URL(`${withoutEndSlashes(this.#url)}/${path}`), { ...request, headers });
    const { statusCode: status = 502 } = response;
    const type = response.headers["content-type"] ?? "";
    if (status === 200)
      return { type, body: headers.authorization ? masked(response, headers.authorization) : response };
    const words = await wordsOf(response, token);
    const answered = `${this.#url} answered ${status}${words ? ` (${words})` : ""}.`;
    if (status >= 300 && status < 400) throw new ProxyError(502, `${answered} turnhold follows no redirect.`);
    if (status !== 401 && status !== 403) throw new ProxyError(status === 404 ? 404 : 502, answered);
    const cause = token
      ? "The token from workspaces.gitToken does not allow this"
      : "workspaces.gitToken gave no token";
    // Never 401, which would have git ask for a password.
    throw new ProxyError(403, `${answered} ${cause}, and nothing in this computer can change that.`);
  }
}
