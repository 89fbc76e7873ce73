import { createHash } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { z } from "zod";
import { withoutEndSlashes } from "../../core/git-gateway.js";
import { gitAuthorization, gitServerText } from "../../core/git-token.js";
import { shapeOf } from "../../core/json-shape.js";
import { repositoryAddress } from "../../core/repository-url.js";
import { LfsConnections, LfsRefusal, type LfsRequest } from "./lfs-connections.js";

export interface LfsObject {
  /** The SHA-256 of the content, in lower-case hex. */
  oid: string;
  size: number;
}

export interface LfsClientOptions {
  /** The repository's URL, in the normal form. Its host is the only one that may have a private address. */
  repository: string;
  /** Default: the repository's own. The caller has asked the operator's rule about any other. */
  endpoint?: string | undefined;
  /** It is sent to the endpoint's batch route, and nowhere else. */
  token: string | undefined;
  /** A whole ref. Some servers grant access by branch. */
  ref?: string | undefined;
  signal: AbortSignal | undefined;
}

/** The server answered with an error. `status` is HTTP's, or its like for one object: 404 for one that is missing. */
export class LfsServerError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** The most objects that one call of `batch` may name. Servers refuse more. */
export const LFS_BATCH_SIZE = 100;

const MEDIA_TYPE = "application/vnd.git-lfs+json";
const MAX_BATCH_BYTES = 4 << 20;
const MAX_ERROR_BYTES = 64 << 10;
/** Bytes are not enough: zod builds an issue of nearly a kilobyte for each `{}`. */
const MAX_VALUES = 200 * LFS_BATCH_SIZE;
const MAX_REDIRECTS = 5;
/** These decide where a request goes and how its body is read, which is not the server's to say. */
const OWN_HEADERS = /^(host|connection|upgrade|te|expect|content-length|transfer-encoding|accept-encoding)$/i;

const actionSchema = z.object({ href: z.string(), header: z.record(z.string(), z.string()).nullish() }).nullish();
const answerSchema = z.object({
  oid: z.string(),
  actions: z.object({ download: actionSchema, upload: actionSchema, verify: actionSchema }).nullish(),
  error: z.object({ code: z.number().catch(500), message: z.string().catch("") }).nullish(),
});
const batchSchema = z.object({ transfer: z.enum(["basic", ""]).nullish(), objects: z.array(answerSchema) });

type Action = NonNullable<z.output<typeof actionSchema>>;

/** What the server said of one object. It may hold credentials, so it stays on the host. */
export type LfsAnswer = z.output<typeof answerSchema>;

/** Where git-lfs looks for a repository's objects. For an ssh URL, that is the https form. Undefined for a file URL. */
export function lfsEndpointOf(repository: string): string | undefined {
  const { transport, origin, hostname, path } = repositoryAddress(repository);
  if (transport === "file") return undefined;
  return `${transport === "ssh" ? `https://${hostname}` : origin}/${withoutEndSlashes(path).replace(/\.git$/, "")}.git/info/lfs`;
}

/** Throws unless the bytes are the object's. The last piece waits for that, so that wrong content never arrives whole. */
export async function* verifiedLfsContent(
  { oid, size }: LfsObject,
  content: AsyncIterable<Uint8Array>,
): AsyncGenerator<Uint8Array> {
  const hash = createHash("sha256");
  let seen = 0;
  let held: Uint8Array | undefined;
  for await (const piece of content) {
    if (piece.length === 0) continue;
    seen += piece.length;
    if (seen > size) break;
    hash.update(piece);
    if (held) yield held;
    held = piece;
  }
  if (seen !== size) throw new LfsRefusal(`the object does not have the ${size} bytes that its pointer names`);
  if (hash.digest("hex") !== oid) throw new LfsRefusal("the object does not have the hash that its pointer names");
  if (held) yield held;
}

/** Undefined if it is longer, has too many values, or is no JSON. */
async function jsonOf(response: IncomingMessage, maxBytes: number): Promise<unknown> {
  const pieces: Buffer[] = [];
  let size = 0;
  for await (const piece of response) {
    size += piece.length;
    if (size > maxBytes) return undefined;
    pieces.push(piece);
  }
  const json = Buffer.concat(pieces);
  try {
    return shapeOf(json).values > MAX_VALUES ? undefined : JSON.parse(json.toString());
  } catch {
    return undefined;
  }
}

function headersOf({ header }: Action): Record<string, string> {
  const entries = Object.entries(header ?? {}).filter(([name]) => !OWN_HEADERS.test(name));
  return Object.fromEntries(entries.map(([name, value]) => [name.toLowerCase(), value]));
}

/** `from` is the URL whose answer named this one. */
function hrefOf(href: string, from: URL): URL {
  const url = URL.canParse(href, from.href) ? new URL(href, from) : undefined;
  if (url?.protocol === "https:" || (url?.protocol === "http:" && from.protocol === "http:")) return url;
  throw new LfsRefusal("the server gave a URL that is not https");
}

/**
 * One repository's LFS server, by the batch API and its basic transfer. No error holds the token or an object's URL.
 * Call `close` afterwards.
 */
export class LfsClient {
  readonly #options: LfsClientOptions;
  readonly #batchUrl: URL;
  readonly #connections: LfsConnections;

  constructor(options: LfsClientOptions) {
    const { repository, endpoint = lfsEndpointOf(repository), signal } = options;
    if (!endpoint) throw new LfsRefusal("a file URL has no LFS server");
    this.#options = options;
    this.#batchUrl = new URL(`${withoutEndSlashes(endpoint)}/objects/batch`);
    this.#connections = new LfsConnections(repositoryAddress(repository).hostname, signal);
  }

  /** The answers by oid. They expire, so use them at once. An upload that has no `actions` is there already. */
  async batch(operation: "download" | "upload", objects: readonly LfsObject[]): Promise<Map<string, LfsAnswer>> {
    const { token, ref } = this.#options;
    const asked = objects.map(({ oid, size }) => ({ oid, size }));
    const body = { operation, transfers: ["basic"], ...(ref && { ref: { name: ref } }), objects: asked };
    const response = await this.#post(this.#batchUrl, token ? { authorization: gitAuthorization(token) } : {}, body);
    const batch = batchSchema.safeParse(await jsonOf(response, MAX_BATCH_BYTES));
    if (!batch.success) throw new LfsRefusal("the server's answer is not that of an LFS server");
    return new Map(batch.data.objects.map((answer) => [answer.oid, answer]));
  }

  /** The content, verified. Without an `answer` from `batch`, it asks for one. */
  async *download(object: LfsObject, answer?: LfsAnswer): AsyncGenerator<Uint8Array> {
    const action = (await this.#actionsFor("download", object, answer)).download;
    if (!action) throw new LfsServerError(404, "the server does not have the object");
    let [url, headers] = [hrefOf(action.href, this.#batchUrl), headersOf(action)];
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const response = await this.#send({ method: "GET", url, headers });
      const { statusCode = 0, headers: { location } = {} } = response;
      if (statusCode < 300 || statusCode >= 400 || !location)
        return yield* verifiedLfsContent(object, await this.#successful(response));
      response.destroy();
      const next = hrefOf(location, url);
      [url, headers] = [next, next.origin === url.origin ? headers : {}];
    }
    throw new LfsRefusal("the server redirected too often");
  }

  /** Sends the content, which is verified on its way. False if the server had the object; `content` is then not read. */
  async upload(object: LfsObject, content: AsyncIterable<Uint8Array>, answer?: LfsAnswer): Promise<boolean> {
    const { upload, verify } = await this.#actionsFor("upload", object, answer);
    if (!upload) return false;
    const headers = { "content-type": "application/octet-stream", ...headersOf(upload), "content-length": object.size };
    const [url, body] = [hrefOf(upload.href, this.#batchUrl), verifiedLfsContent(object, content)];
    await jsonOf(await this.#successful(await this.#send({ method: "PUT", url, headers, body })), MAX_ERROR_BYTES);
    if (!verify) return true;
    const { oid, size } = object;
    await jsonOf(
      await this.#post(hrefOf(verify.href, this.#batchUrl), headersOf(verify), { oid, size }),
      MAX_ERROR_BYTES,
    );
    return true;
  }

  close(): void {
    this.#connections.close();
  }

  async #actionsFor(
    operation: "download" | "upload",
    object: LfsObject,
    given: LfsAnswer | undefined,
  ): Promise<NonNullable<LfsAnswer["actions"]>> {
    const answer = given ?? (await this.batch(operation, [object])).get(object.oid);
    if (!answer) throw new LfsRefusal("the server's answer leaves the object out");
    if (answer.error) throw this.#errorOf(answer.error.code, answer.error.message);
    return answer.actions ?? {};
  }

  #send(request: LfsRequest): Promise<IncomingMessage> {
    // Some hosts route by this, and some refuse a request without one.
    return this.#connections.send({
      ...request,
      headers: { "user-agent": "git-lfs/3 (turnhold)", ...request.headers },
    });
  }

  async #post(url: URL, given: Record<string, string>, body: object): Promise<IncomingMessage> {
    const headers = { accept: MEDIA_TYPE, "content-type": MEDIA_TYPE, ...given };
    return this.#successful(await this.#send({ method: "POST", url, headers, body: JSON.stringify(body) }));
  }

  async #successful(response: IncomingMessage): Promise<IncomingMessage> {
    const { statusCode = 0 } = response;
    if (statusCode >= 200 && statusCode < 300) return response;
    const said = z.object({ message: z.string() }).safeParse(await jsonOf(response, MAX_ERROR_BYTES));
    throw this.#errorOf(statusCode, said.data?.message ?? "");
  }

  #errorOf(status: number, message: string): LfsServerError {
    const said = gitServerText(message, this.#options.token);
    return new LfsServerError(status, `the server answered ${status}${said && ` (${said})`}`);
  }
}
