import type { IncomingMessage, ServerResponse } from "node:http";
import { ProxyError } from "../dialer.js";
import { explain, type GitExchange } from "./exchange.js";
import { fetchFile, passFetch } from "./fetch.js";
import { advertiseForPush, receivePush } from "./push.js";
import { PushGuard, type PushPolicy } from "./push-guard.js";
import { refuseRequest } from "./refusal.js";
import { type GitRepositories, Repositories } from "./repositories.js";

export { GIT_PATH } from "../../guest/protocol/remotes.js";

export interface GitTurn extends GitRepositories {
  push: PushPolicy;
}

interface OpenTurn {
  repositories: Repositories;
  guard: PushGuard;
}

/** More than git or git-lfs makes by default. Each may be a process on the host. */
const MAX_REQUESTS = 16;

type Handler = (exchange: GitExchange, guard: PushGuard, path: string) => Promise<void>;

/** All that can be asked of a repository, by the method and the end of the path. */
const ROUTES: [method: string, end: RegExp, handler: Handler][] = [
  ["GET", /\/(info\/refs\?service=git-upload-pack)$/, passFetch],
  ["POST", /\/(git-upload-pack)$/, passFetch],
  ["GET", /\/(info\/refs\?service=git-receive-pack)$/, advertiseForPush],
  ["POST", /\/(git-receive-pack)$/, receivePush],
  [
    "GET",
    /\/(HEAD|objects\/(info\/packs|[\da-f]{2}\/[\da-f]{38,62}|pack\/pack-[\da-f]{40,64}\.(pack|idx)))$/,
    (exchange, _, path) => fetchFile(exchange, path),
  ],
];

/** One computer's way to its session's repository. It is open only while a run has opened it. */
export class GitGateway {
  /** What the computer's git was last told, so that a warm computer is not told again. */
  routes: string | undefined;
  #turn: OpenTurn | undefined;
  #isSuspended = false;
  readonly #requests = new Set<AbortController>();
  #writes = 0;

  /** Whether a push is under way. */
  get isBusy(): boolean {
    return this.#writes > 0;
  }

  /** Answers git while `work` runs. All its requests end with it. */
  async during<Result>(turn: GitTurn, work: () => Promise<Result>): Promise<Result> {
    const ended = new AbortController();
    const outer = this.#turn;
    this.#turn = {
      repositories: new Repositories(turn),
      guard: new PushGuard(turn.access.url, turn.push, ended.signal),
    };
    try {
      return await work();
    } finally {
      this.#turn = outer;
      ended.abort();
      this.#endRequests();
    }
  }

  /** Never rejects. */
  async answer(path: string, request: IncomingMessage, reply: ServerResponse): Promise<void> {
    const stop = new AbortController();
    const { signal } = stop;
    const leave = (): void => stop.abort();
    // The reply hears nothing of its connection while it waits behind another.
    const { socket } = request;
    let url = "the repository";
    try {
      const { repositories, guard } = this.#open();
      const [, end, handler] = ROUTES.find(([method, end]) => method === request.method && end.test(path)) ?? [];
      const found = end?.exec(path);
      if (!found || !handler) throw new ProxyError(404, "turnhold passes on only git's own requests to a repository.");
      this.#requests.add(stop);
      socket.once("close", leave);
      signal.addEventListener("abort", () => this.#requests.has(stop) && socket.destroy());
      const repository = await repositories.at(path.slice(0, found.index));
      url = repository.url;
      signal.throwIfAborted();
      const writes = handler === receivePush ? 1 : 0;
      this.#writes += writes;
      await handler({ request, reply, signal, ...repository }, guard, found[1] ?? "").finally(
        () => (this.#writes -= writes),
      );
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
    for (const request of this.#requests) request.abort();
  }

  #open(): OpenTurn {
    if (this.#isSuspended) throw new ProxyError(503, "turnhold cannot reach its database just now. Try again.");
    if (!this.#turn) throw new ProxyError(403, "turnhold lets git reach the repository only while a run is under way.");
    if (this.#requests.size < MAX_REQUESTS) return this.#turn;
    throw new ProxyError(503, `turnhold passes on ${MAX_REQUESTS} git requests at once. Try again with fewer jobs.`);
  }
}
