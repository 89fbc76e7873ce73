import type { RepositoryAccess } from "../../core/git.js";
import { gatewayPathOf, spellingsOf, withoutEndSlashes } from "../../core/git-gateway.js";
import { ProxyError } from "../dialer.js";
import { CommandRemote } from "./command-remote.js";
import type { GitExchange } from "./exchange.js";
import { HttpRemote } from "./http-remote.js";

export interface GitRepositories {
  access: RepositoryAccess;
  /** Those that may be asked for. `access` has the last word on each. */
  submodules: readonly string[];
  /** For the git or ssh that the host starts for a `file` or `ssh` URL. */
  hostEnv: NodeJS.ProcessEnv;
}

/** A turn can outlast a token, and a fetch is several requests. */
const TOKEN_MS = 60_000;

/** The repositories that one run's git can reach. Nothing is asked of the operator before git wants one. */
export class Repositories {
  readonly #given: GitRepositories;
  readonly #urls = new Map<string, string>();
  readonly #refusals = new Map<string, Promise<string | undefined>>();
  readonly #tokens = new Map<string, { token: Promise<string | undefined>; until: number }>();

  constructor(given: GitRepositories) {
    this.#given = given;
    const urls = [...given.submodules, given.access.url];
    // Exact names last: where `app` and `app.git` are two repositories, each keeps its own.
    const names = [
      ...urls.flatMap((url) => spellingsOf(url).map((name) => ({ name, url }))),
      ...urls.map((url) => ({ name: url, url })),
    ];
    for (const { name, url } of names) this.#urls.set(gatewayPathOf(name), url);
  }

  /** The repository that a URL, or a path of the gateway, stands for. Only its known URL goes any further. */
  async at(name: string): Promise<Pick<GitExchange, "url" | "remote" | "token">> {
    const { access, hostEnv } = this.#given;
    const url = this.#urls.get(name.startsWith("/") ? withoutEndSlashes(name) : gatewayPathOf(name));
    if (!url) throw new ProxyError(403, `turnhold lets git reach only ${access.url} and its submodules.`);
    const refusal = url === access.url ? undefined : await this.#refusalOf(url);
    if (refusal) throw new ProxyError(403, `turnhold does not fetch the submodule ${url}: ${refusal}`);
    const token = (): Promise<string | undefined> => this.#token(url);
    const remote = /^https?:/.test(url) ? new HttpRemote(url, token) : new CommandRemote(url, hostEnv);
    return { url, remote, token };
  }

  #refusalOf(url: string): Promise<string | undefined> {
    const refusal = this.#refusals.get(url) ?? this.#given.access.refusalOfSubmodule(url);
    this.#refusals.set(url, refusal);
    return refusal;
  }

  #token(url: string): Promise<string | undefined> {
    const known = this.#tokens.get(url);
    if (known && performance.now() < known.until) return known.token;
    const token = this.#given.access.token(url).catch(() => {
      this.#tokens.delete(url);
      // The function's own error is the operator's to read, not the agent's.
      throw new ProxyError(503, `turnhold has no token for ${url}, since workspaces.gitToken failed. Try again.`);
    });
    this.#tokens.set(url, { token, until: performance.now() + TOKEN_MS });
    return token;
  }
}
