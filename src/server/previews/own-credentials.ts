import { LRUCache } from "lru-cache";
import { digest } from "../../core/digest.js";
import type { Identify } from "../access/credentials.js";
import { toHttpError } from "../http/responses.js";
import type { AuthMode } from "../options.js";
import type { HeaderList } from "./headers.js";

/** An `authenticate` hook may read any header. These are the names that credentials go by. */
const MAY_SIGN_IN = /^(?!sec-|user-agent$).*(?:cookie|auth|key|token|secret|session|jwt|user)/;
const MAX_TRIED_ALONE = 32;
const REMEMBERED = { max: 1000, ttl: 60_000 };

function asRequestHeaders(parts: HeaderList): HeaderList {
  const cookies = parts.flatMap(([name, value]) => (name === "cookie" ? [value] : []));
  const others = parts.filter(([name]) => name !== "cookie");
  return cookies.length > 0 ? [...others, ["cookie", cookies.join("; ")]] : others;
}

/**
 * Keeps what would let somebody in to turnhold from a service, whose own logins use the same headers. A browser sends
 * none to a preview's host, but a program that adds its token to every request does. Only the server's own check can
 * tell the two apart, so that is asked.
 */
export class OwnCredentials {
  readonly #identify: Identify;
  readonly #mode: AuthMode;
  readonly #url: string;
  readonly #verdicts = new LRUCache<string, Promise<boolean>>(REMEMBERED);

  constructor(identify: Identify, mode: AuthMode, basePath: string) {
    this.#identify = identify;
    this.#mode = mode;
    this.#url = `http://localhost${basePath}/me`;
  }

  async removeFrom(headers: HeaderList): Promise<HeaderList> {
    if (this.#mode === "none") return headers;
    const isSuspect = (name: string): boolean =>
      this.#mode === "custom" ? MAY_SIGN_IN.test(name) : name === "authorization";
    const parts = headers.flatMap(([name, value]): HeaderList => {
      if (!isSuspect(name)) return [];
      return name === "cookie" ? value.split(/;\s*/).map((pair) => [name, pair]) : [[name, value]];
    });
    // A hook that lets in a request with none of them goes by something else.
    if (parts.length === 0 || !(await this.#signsIn(parts)) || (await this.#signsIn([]))) return headers;
    const others = headers.filter(([name]) => !isSuspect(name));
    if (parts.length > MAX_TRIED_ALONE) return others;
    const suffices = await Promise.all(parts.map((part) => this.#signsIn([part])));
    const rest = parts.filter((_, at) => !suffices[at]);
    return (await this.#signsIn(rest)) ? others : [...others, ...asRequestHeaders(rest)];
  }

  #signsIn(parts: HeaderList): Promise<boolean> {
    const key = digest(parts).toString("base64");
    const known = this.#verdicts.get(key);
    if (known) return known;
    const verdict = this.#ask(parts);
    this.#verdicts.set(key, verdict);
    return verdict;
  }

  async #ask(parts: HeaderList): Promise<boolean> {
    try {
      await this.#identify(new Request(this.#url, { headers: asRequestHeaders(parts) }));
      return true;
    } catch (error) {
      // Anything but a plain "not ours" leaves it in doubt.
      const { status, body } = toHttpError(error);
      return status !== 401 || body.reason === "token_expired";
    }
  }
}
