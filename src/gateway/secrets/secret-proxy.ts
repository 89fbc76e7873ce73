import type { IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { TLSSocket } from "node:tls";
import type { RunContext } from "../../core/run.js";
import type { SecretRule } from "../../core/secret-rule.js";
import { AllowList, authorityOf, type Destination, destinationOf } from "../allow-list.js";
import { peek } from "../client-hello.js";
import type { Dialer } from "../dialer.js";
import { refusePush } from "../git/refusal.js";
import { answerFor, failRequest, TUNNEL_OPEN } from "../proxy-http.js";
import type { CertificateAuthority } from "./authority.js";
import { ClientConnection } from "./client-connection.js";
import { passAnswer, UnsafeAnswer } from "./masked-answer.js";
import { matches, methodsOf } from "./matching.js";
import { hasBody, holdBody, outgoingHeaders } from "./outgoing.js";
import { downloadBatch, gitWriteOf, repositoryUrl } from "./pushes.js";
import { normalise, type RequestPath } from "./request-path.js";
import { RuleHeaders, type SecretHeaders } from "./rule-headers.js";
import { originOf, type Site, UntrustedServer } from "./server-link.js";
import { TlsEnds } from "./tls-ends.js";

export interface SecretsTurn {
  /** As their schema gives them. The first that matches a request holds. */
  rules: readonly SecretRule[];
  authority: CertificateAuthority;
  context: RunContext;
  /** Each is called once for each distinct case, up to a limit. */
  onPushRefused(refusal: { url: string; reason: string }): void;
  onWarning(text: string): void;
}

/** A request for a host that a rule names. */
interface Exchange {
  site: Site;
  target: RequestPath;
  request: IncomingMessage;
  reply: ServerResponse;
  connection: ClientConnection;
}

/** One that has passed the checks. */
interface Admitted extends Exchange {
  headers: RuleHeaders | undefined;
  /** Undefined if it is streamed, and so can be sent only once. */
  body: Buffer | undefined;
  onlyReads: boolean;
}

const MAX_REPORTS = 100;
const NO_PUSH =
  "This host's credentials come from a secrets rule, which cannot be used to push. " +
  "Only the session's own repository takes pushes, to the refs that workspaces.allowPush allows.";

/** The part of one turn's proxy that reads requests, for the hosts that its rules name, and adds their headers. */
export class SecretProxy {
  readonly #turn: SecretsTurn;
  readonly #dialer: Dialer;
  readonly #read: (connection: Duplex, to: Destination) => void;
  readonly #rules: { rule: SecretRule; hosts: AllowList; headers: RuleHeaders }[];
  readonly #tls: TlsEnds;
  readonly #clients = new Map<Duplex, ClientConnection>();
  readonly #reported = new Set<string>();
  #isClosed = false;

  /** `read` takes a tunnel, and has each request in it passed to {@link answer}. */
  constructor(turn: SecretsTurn, dialer: Dialer, read: (connection: Duplex, to: Destination) => void) {
    this.#turn = turn;
    this.#dialer = dialer;
    this.#read = read;
    this.#rules = turn.rules.map((rule) => ({
      rule,
      hosts: new AllowList([rule.host]),
      headers: new RuleHeaders(rule, turn.context, (text) => this.#warn(text)),
    }));
    const remedy = "Have it read the file that SSL_CERT_FILE names";
    this.#tls = new TlsEnds(turn.authority, {
      onSecure: read,
      onDistrusted: (to) =>
        this.#warn(`A program did not trust the proxy's certificate for ${authorityOf(to)}. ${remedy}`),
    });
  }

  covers(to: Destination): boolean {
    return this.#rules.some(({ hosts }) => hosts.has(to));
  }

  /** Answers a CONNECT. Never rejects. */
  async tunnel(to: Destination, client: Duplex): Promise<void> {
    this.#connectionOf(client);
    client.write(TUNNEL_OPEN);
    const { type } = await peek(client);
    if (type === "tls") return this.#tls.accept(client, to).catch(() => void client.destroy());
    if (type === "incomplete") return void client.destroy();
    this.#read(client, to);
    client.resume();
  }

  answer(to: Destination, path: string, request: IncomingMessage, reply: ServerResponse): void {
    const { socket } = request;
    const site = { ...to, isSecure: socket instanceof TLSSocket };
    const connection = this.#connectionOf(socket);
    connection.enqueue(async () => {
      try {
        await this.#exchange({ site, target: normalise(path), request, reply, connection });
        // The server may have answered before it had read all.
        request.unpipe().resume();
      } catch (error) {
        connection.dropLink();
        if (error instanceof UnsafeAnswer || error instanceof UntrustedServer) this.#warn(error.message.slice(0, -1));
        failRequest(request, reply, answerFor(error, to));
      }
    });
  }

  close(): void {
    this.#isClosed = true;
    this.closeConnections();
  }

  closeConnections(): void {
    for (const client of this.#clients.keys()) client.destroy();
  }

  async #exchange(exchange: Exchange): Promise<void> {
    const admitted = await this.#admit(exchange);
    if (!admitted) return;
    const { request, reply, headers, body } = admitted;
    let { response, added } = await this.#send(admitted);
    const sent = [...(added?.secrets ?? [])];
    if (response.statusCode === 401 && added && (await headers?.refresh(added)) && body) {
      exchange.connection.dropLink();
      ({ response, added } = await this.#send(admitted));
      sent.push(...(added?.secrets ?? []));
    }
    // Those that this request carried too: by now their rule may have forgotten them.
    const secrets = new Set([...sent, ...this.#rules.flatMap((rule) => rule.headers.secrets)]);
    await passAnswer(request, response, reply, [...secrets]);
  }

  /** Undefined for a push, which it has answered. */
  async #admit(exchange: Exchange): Promise<Admitted | undefined> {
    const { site, target, request } = exchange;
    // Outside a tunnel the URL names the host, and the header counts for nothing.
    if (request.url?.startsWith("/")) {
      const named = destinationOf(request.headers.host ?? "", site.isSecure ? 443 : 80);
      if (named?.host !== site.host || named.port !== site.port) throw this.#dialer.refuse(site, "host_mismatch");
    }
    const methods = methodsOf(request, target.query);
    const onlyReads = !hasBody(request) && methods.every((method) => method === "GET" || method === "HEAD");
    const write = gitWriteOf(request, target, onlyReads);
    if (write === "push" || write === "lfs") return this.#refuse(exchange, write);
    const held = await holdBody(request);
    const body = write === "batch" ? downloadBatch(held, target) : held;
    if (write === "batch" && !body) return this.#refuse(exchange, "lfs");
    const { headers } =
      this.#rules.find(({ rule, hosts }) => hosts.has(site) && matches(rule, methods, target.path)) ?? {};
    if (!headers && !this.#dialer.lists(site)) throw this.#dialer.refuse(site, "no_matching_rule");
    return { ...exchange, headers, body, onlyReads };
  }

  /**
   * Only requests that read share a connection. A server that leaves a body unread takes it for the start of the next
   * request, and could be made to store that one's headers.
   */
  async #send(admitted: Admitted, isRetry = false): Promise<{ response: IncomingMessage; added?: SecretHeaders }> {
    const { site, target, request, connection, headers, body, onlyReads } = admitted;
    const link = await connection.linkTo(site, onlyReads && !isRetry);
    if (!link.isConfidential && !this.#dialer.lists(site)) throw this.#dialer.refuse(site, "plain_http");
    const added = link.isConfidential ? await headers?.current() : undefined;
    if (link.isClosed) return isRetry ? Promise.reject(new Error("closed")) : this.#send(admitted, true);
    const wasIdle = link.isIdle;
    const outgoing = {
      method: request.method ?? "GET",
      path: target.path + target.query,
      headers: outgoingHeaders(request, body, added),
      body: body ?? request,
    };
    try {
      return { response: await link.send(outgoing, onlyReads), added };
    } catch (error) {
      // The server was closing it just as it was used again.
      if (wasIdle) return this.#send(admitted, true);
      throw error;
    }
  }

  async #refuse({ site, target, request, reply }: Exchange, write: "push" | "lfs"): Promise<undefined> {
    const url = repositoryUrl(originOf(site), target);
    if (this.#isNews(url)) this.#turn.onPushRefused({ url, reason: NO_PUSH });
    if (write === "push") await refusePush(request, reply, NO_PUSH);
    else
      reply
        .writeHead(403, { "content-type": "application/vnd.git-lfs+json" })
        .end(JSON.stringify({ message: NO_PUSH }));
  }

  #connectionOf(client: Duplex): ClientConnection {
    const known = this.#clients.get(client);
    if (known) return known;
    const connection = new ClientConnection(client, this.#dialer);
    if (!client.destroyed) this.#clients.set(client, connection);
    client.once("close", () => this.#clients.delete(client));
    return connection;
  }

  #warn(text: string): void {
    if (this.#isNews(text)) this.#turn.onWarning(text);
  }

  #isNews(report: string): boolean {
    if (this.#isClosed || this.#reported.has(report) || this.#reported.size >= MAX_REPORTS) return false;
    this.#reported.add(report);
    return true;
  }
}
