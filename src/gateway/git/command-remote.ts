import { spawn } from "node:child_process";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { pipeline } from "node:stream/promises";
import { systemCodeOf } from "../../core/errors.js";
import { signalProcess } from "../../core/processes.js";
import { ProxyError } from "../dialer.js";
import { FLUSH, PacketReader, packet } from "./pkt-line.js";
import type { GitRemote, GitService, RemoteAnswer, ServiceCall } from "./remote.js";
import { contentOf } from "./request-body.js";

const IDLE_TIMEOUT_MS = 300_000;

const shellQuoted = (text: string): string => `'${text.replace(/['!]/g, "'\\$&'")}'`;

/** Git decodes what it can, and leaves the rest. */
const decoded = (text: string): string =>
  text.replace(/(%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll("%", ""), "hex").toString());

/** What git itself would start for an `ssh`, `user@host:path` or `file` URL. */
function commandFor(url: string, service: GitService, env: NodeJS.ProcessEnv): [string, ...string[]] {
  const parsed = /^(ssh|file):\/\//.test(url) ? new URL(url) : undefined;
  if (parsed?.protocol === "file:") {
    // The pack is the agent's, and this repository is on the host.
    return ["git", "-c", "receive.fsckObjects=true", service.slice("git-".length), "--", decoded(parsed.pathname)];
  }
  const colon = url.indexOf(":");
  const host = parsed
    ? `${parsed.username && `${decoded(parsed.username)}@`}${parsed.hostname.replace(/^\[|\]$/g, "")}`
    : url.slice(0, colon);
  const path = parsed ? decoded(parsed.pathname).replace(/^\/~/, "~") : url.slice(colon + 1);
  if (host.startsWith("-") || path.startsWith("-")) throw new ProxyError(403, `ssh would take ${url} for an option.`);
  const options = ["-o", "SendEnv=GIT_PROTOCOL", ...(parsed?.port ? ["-p", parsed.port] : [])];
  const ssh = env.GIT_SSH_COMMAND || "ssh";
  return ["/bin/sh", "-c", `${ssh} "$@"`, "ssh", ...options, host, `${service} ${shellQuoted(path)}`];
}

/**
 * A repository behind ssh, or in a folder of the host. Each request starts the service anew, which works since a client
 * of git's HTTP protocol repeats in each request all that the server has to know.
 */
export class CommandRemote implements GitRemote {
  readonly #url: string;
  readonly #env: NodeJS.ProcessEnv;

  constructor(url: string, env: NodeJS.ProcessEnv) {
    this.#url = url;
    this.#env = env;
  }

  async call({ service, protocol, body }: ServiceCall, signal: AbortSignal): Promise<RemoteAnswer> {
    signal.throwIfAborted();
    const [program, ...args] = commandFor(this.#url, service, this.#env);
    const env = { ...this.#env, GIT_PROTOCOL: protocol };
    const child = spawn(program, args, { cwd: tmpdir(), env, detached: true });
    await once(child, "spawn").catch((error: unknown) => {
      throw new ProxyError(502, `turnhold could not start git on its host (${systemCodeOf(error)}).`);
    });
    // Not SIGKILL, which would leave the repository's lock files behind.
    const end = (): void => {
      signalProcess(-(child.pid as number), "SIGTERM");
      for (const stream of child.stdio) stream?.destroy();
    };
    const idle = setTimeout(end, IDLE_TIMEOUT_MS);
    signal.addEventListener("abort", end);
    if (signal.aborted) end();
    let errors = "";
    child.stderr.on("data", (text: Buffer) => (errors = `${errors}${text}`.slice(-500)));
    child.stdin.on("error", () => {});
    const closed = once(child, "close").then(() => {
      clearTimeout(idle);
      signal.removeEventListener("abort", end);
    });
    async function* watched(bytes: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
      for await (const piece of bytes) {
        idle.refresh();
        yield piece;
      }
    }

    const reader = new PacketReader(watched(child.stdout));
    const first = await reader.next().catch(async () => {
      child.stdin.end();
      await closed;
      throw new ProxyError(502, `turnhold could not open ${this.#url}: ${errors.trim() || "it is no git repository"}`);
    });
    if (body) {
      for (let line = first; line; ) line = await reader.next();
      // If this fails, the service reads the end of its input, and says what it makes of that.
      pipeline(watched(contentOf(body)), child.stdin).catch(() => {});
      return { isSmart: true, body: reader.rest() };
    }
    child.stdin.end(FLUSH);
    async function* advertisement(): AsyncGenerator<Buffer> {
      yield Buffer.concat([packet(`# service=${service}\n`), FLUSH, first ? packet(first) : FLUSH]);
      yield* reader.rest();
    }
    return { isSmart: true, body: advertisement() };
  }

  async file(): Promise<RemoteAnswer> {
    throw new ProxyError(404, `${this.#url} has no such file.`);
  }
}
