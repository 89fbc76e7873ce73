import { abortable } from "../../core/abort.js";
import { HOP_BY_HOP } from "../../core/hop-by-hop.js";
import type { RunContext } from "../../core/run.js";
import type { SecretRule } from "../../core/secret-rule.js";
import { ProxyError } from "../dialer.js";
import { secretsIn } from "./echoes.js";

const MAX_AGE_MS = 60_000;
/** A package manager's requests come by the hundred, and must not each ask a vault that is failing. */
const FAILURE_AGE_MS = 1000;
const TIMEOUT_MS = 30_000;
/** The agent can draw a 401 at will. */
const MAX_REFRESHES_A_MINUTE = 10;
/** A token that has been replaced may still be good, so a few are still looked for in answers. */
const RESULTS_REMEMBERED = 4;

const FRAMING = /^(content-length|transfer-encoding|accept-encoding|range)$/;

/** One result of a rule's function. */
export interface SecretHeaders {
  /** By name in lower case. */
  values: ReadonlyMap<string, string>;
  secrets: Buffer[];
}

/** The headers, or what is wrong with them. That names no value, nor any name that could be a misplaced one. */
function check(result: unknown): Map<string, string> | string {
  const isPlain = typeof result === "object" && result !== null && !(Symbol.iterator in result);
  if (!isPlain) return "did not return an object of names and values";
  const values = new Map<string, string>();
  for (const [given, value] of Object.entries(result)) {
    const name = given.toLowerCase();
    if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) return "returned a name that no header can have";
    if (HOP_BY_HOP.test(name) || FRAMING.test(name)) return `returned ${name}, which the proxy sets itself`;
    // A token read from a file often ends in a newline.
    if (typeof value !== "string" || !/^[\t\x20-\x7e]+$/.test(value.trim()))
      return "returned a value that is not one line of ASCII text";
    values.set(name, value.trim());
  }
  return values;
}

const isSame = (a: SecretHeaders, b: SecretHeaders): boolean =>
  a.values.size === b.values.size && [...a.values].every(([name, value]) => b.values.get(name) === value);

/** One rule's headers in one run. They are asked for when a request needs them, and kept in memory alone. */
export class RuleHeaders {
  readonly #rule: SecretRule;
  readonly #context: RunContext;
  readonly #warn: (text: string) => void;
  #latest: { result: Promise<SecretHeaders>; given?: SecretHeaders; expiresAt: number } | undefined;
  #remembered: SecretHeaders[] = [];
  #refreshTimes: number[] = [];

  constructor(rule: SecretRule, context: RunContext, warn: (text: string) => void) {
    this.#rule = rule;
    this.#context = context;
    this.#warn = warn;
  }

  /** Those of its latest results. */
  get secrets(): Buffer[] {
    return this.#remembered.flatMap(({ secrets }) => secrets);
  }

  current(): Promise<SecretHeaders> {
    return this.#latest && performance.now() < this.#latest.expiresAt ? this.#latest.result : this.#renew(false);
  }

  /** Replaces headers that the server has answered 401 to. Says whether there now are others. */
  async refresh(refused: SecretHeaders): Promise<boolean> {
    const now = performance.now();
    this.#refreshTimes = this.#refreshTimes.filter((time) => now - time < 60_000);
    // Requests that were refused together share one call.
    if (this.#latest?.given === refused && this.#refreshTimes.length < MAX_REFRESHES_A_MINUTE) {
      this.#refreshTimes.push(now);
      return !isSame(await this.#renew(true), refused);
    }
    return !isSame(await this.current(), refused);
  }

  #renew(refused: boolean): Promise<SecretHeaders> {
    const result = this.#ask(refused);
    const latest = { result, expiresAt: Number.POSITIVE_INFINITY };
    this.#latest = latest;
    result.then(
      (given) => {
        Object.assign(latest, { given, expiresAt: performance.now() + MAX_AGE_MS });
        this.#remembered = [given, ...this.#remembered.filter((old) => !isSame(old, given))].slice(
          0,
          RESULTS_REMEMBERED,
        );
      },
      () => Object.assign(latest, { expiresAt: performance.now() + FAILURE_AGE_MS }),
    );
    return result;
  }

  async #ask(refused: boolean): Promise<SecretHeaders> {
    const timeout = AbortSignal.timeout(TIMEOUT_MS);
    const asking = Promise.resolve().then(() => this.#rule.headers(this.#context, { refused }));
    // What it threw is passed to nobody: a vault's error may quote the secret.
    const values = await abortable(asking.then(check), timeout).catch(() =>
      timeout.aborted ? `took over ${TIMEOUT_MS / 1000} s` : "threw an error",
    );
    if (typeof values !== "string") return { values, secrets: secretsIn(values) };
    const problem = `The headers function of the secrets rule for ${this.#rule.host} ${values}`;
    if (!this.#context.signal.aborted) this.#warn(`${problem}, so requests to that host failed. Mend the function`);
    throw new ProxyError(
      502,
      `turnhold did not send this request. ${problem}. Only the agent's operator can mend that.`,
    );
  }
}
