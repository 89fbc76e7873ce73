import type { IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import { GIT_PROXY_USER } from "../../core/git-gateway.js";
import { ProxyError } from "../dialer.js";
import { explain, type GitExchange } from "./exchange.js";
import { fetchFile, passFetch } from "./fetch.js";
import { lfsBatch, lfsDownload, lfsUpload } from "./lfs.js";
import { LfsOffers } from "./lfs-offers.js";
import { advertiseForPush, receivePush } from "./push.js";
import { PushGuard, type PushPolicy } from "./push-guard.js";
import { refuseRequest } from "./refusal.js";
import { type GitRepositories, Repositories } from "./repositories.js";
import { GitTunnels } from "./tunnels.js";

export { GIT_PATH } from "../../core/git-gateway.js";

export interface GitTurn extends GitRepositories {
  push: PushPolicy;
}

type OpenTurn = Pick<GitExchange, "guard" | "lfsOffers"> & { repositories: Repositories };

interface GitRoute {
  method: string;
  /** What follows the repository's URL. */
  end: RegExp;
  answer(exchange: GitExchange): Promise<void>;
  writes?: true;
}

/** More than git or git-lfs makes by default. Each may be a process on the host. */
const MAX_REQUESTS = 16;

const PLAIN_FILE = /\/(HEAD|objects\/(info\/packs|[\da-f]{2}\/[\da-f]{38,62}|pack\/pack-[\da-f]{40,64}\.(pack|idx)))$/;
const LFS_OBJECT = /\/info\/lfs\/objects\/[\da-f]{64}\/\d{1,15}$/;

/** All that can be asked of a repository. */
const ROUTES: GitRoute[] = [
  { method: "GET", end: /\/info\/refs\?service=git-upload-pack$/, answer: passFetch },
  { method: "POST", end: /\/git-upload-pack$/, answer: passFetch },
  { method: "GET", end: PLAIN_FILE, answer: fetchFile },
  { method: "GET", end: /\/info\/refs\?service=git-receive-pack$/, answer: advertiseForPush },
  { method: "POST", end: /\/git-receive-pack$/, answer: receivePush, writes: true },
  { method: "POST", end: /\/info\/lfs\/objects\/batch$/, answer: lfsBatch },
  { method: "GET", end: LFS_OBJECT, answer: lfsDownload },
  { method: "PUT", end: LFS_OBJECT, answer: lfsUpload, writes: true },
];

const GIT_PROXY_AUTHORIZATION = `Basic ${btoa(GIT_PROXY_USER)}`;

/** Whether a request to the proxy is from a git that was told to reach a repository this way. */
export const isForGit = ({ headers }: IncomingMessage): boolean =>
  headers["proxy-authorization"] === GIT_PROXY_AUTHORIZATION;

const CLOSED =
  "turnhold lets git reach the repository only while a turn is under way, unless the agent's outsideTurns has secrets or push.";

function opened(turn: GitTurn, ended: AbortSignal): OpenTurn {
  const guard = new PushGuard(turn.access.url, turn.push, ended);
  return { repositories: new Repositories(turn), guard, lfsOffers: new LfsOffers() };
}

/** One computer's way to its session's repository. It is open only while a run has opened it, or it is kept open. */
export class GitGateway {
  /** What the computer's git was last told, so that a warm computer is not told again. */
  routes: string | undefined;
  #turn: OpenTurn | undefined;
  #standing: { turn: OpenTurn; ended: AbortController } | undefined;
  #isSuspended = false;
  #tunnels: GitTunnels | undefined;
  readonly #requests = new Map<AbortController, GitRoute>();

  /** Whether a push is under way. */
  get isBusy(): boolean {
    return [...this.#requests.values()].some(({ writes }) => writes);
  }

  /** Answers git while `work` runs. All its requests end with it. */
  async during<Result>(turn: GitTurn, work: () => Promise<Result>): Promise<Result> {
    const ended = new AbortController();
    const outer = this.#turn;
    // What was begun on the standing terms may be more than these allow.
    if (!outer) this.#endRequests();
    this.#turn = opened(turn, ended.signal);
    try {
      return await work();
    } finally {
      this.#turn = outer;
      ended.abort();
      this.#endRequests();
    }
  }

  /** The terms that hold whenever none of {@link during} do, for services and terminals. */
  keepOpen(turn: GitTurn | undefined): void {
    const ended = new AbortController();
    this.#standing?.ended.abort();
    this.#standing = turn && { turn: opened(turn, ended.signal), ended };
    if (!this.#turn) this.#endRequests();
  }

  /** Has {@link tunnel} speak TLS from now on. Resolves with the hash of its key. */
  async prepareTls(): Promise<string> {
    this.#tunnels ??= await GitTunnels.create((url, request, reply) => void this.answer(url, request, reply));
    return this.#tunnels.pin;
  }

  /** Answers git's CONNECT. */
  tunnel(client: Duplex): void {
    if (this.#tunnels) this.#tunnels.accept(client);
    else client.destroy();
  }

  /** `target` is a path of the gateway, or the whole URL that git asked its proxy for. Never rejects. */
  async answer(target: string, request: IncomingMessage, reply: ServerResponse): Promise<void> {
    const stop = new AbortController();
    const { signal } = stop;
    const leave = (): void => stop.abort();
    // The reply hears nothing of its connection while it waits behind another.
    const { socket } = request;
    let url = "the repository";
    try {
      const { repositories, ...turn } = this.#open();
      const route = ROUTES.find(({ method, end }) => method === request.method && end.test(target));
      if (!route) throw new ProxyError(404, "turnhold passes on only git's own requests to a repository.");
      this.#requests.set(stop, route);
      socket.once("close", leave);
      signal.addEventListener("abort", () => this.#requests.has(stop) && socket.destroy());
      const cut = target.search(route.end);
      const [name, path] = [target.slice(0, cut), target.slice(cut + 1)];
      const repository = await repositories.at(name);
      url = repository.url;
      signal.throwIfAborted();
      const base = name.startsWith("/") ? `http://${request.headers.host}${name}` : name;
      await route.answer({ request, reply, signal, base, path, ...repository, ...turn });
    } catch (error) {
      const { status, message } = explain(error, url);
      if (reply.headersSent) reply.destroy();
      else await refuseRequest(request, reply, status, message);
    } finally {
      socket.off("close", leave);
      this.#requests.delete(stop);
      stop.abort();
    }
  }

  /** Ends every request, and refuses new ones until {@link resume}. */
  suspend(): void {
    this.#isSuspended = true;
    this.#endRequests();
  }

  resume(): void {
    this.#isSuspended = false;
  }

  #endRequests(): void {
    for (const request of this.#requests.keys()) request.abort();
  }

  #open(): OpenTurn {
    if (this.#isSuspended) throw new ProxyError(503, "turnhold cannot reach its database just now. Try again.");
    const turn = this.#turn ?? this.#standing?.turn;
    if (!turn) throw new ProxyError(403, CLOSED);
    if (this.#requests.size < MAX_REQUESTS) return turn;
    throw new ProxyError(503, `turnhold passes on ${MAX_REQUESTS} git requests at once. Try again with fewer jobs.`);
  }
}
