import { hash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { messageOf, systemCodeOf, TransientError, TurnholdError } from "../../core/errors.js";

/** How to reach an engine. Plain JSON, so that it can be handed to another process. */
export interface DockerEndpoint {
  /** As a user would write it in DOCKER_HOST. */
  url: string;
  address: { socketPath: string } | { host: string; port: number };
  tls?: { ca?: string; cert?: string; key?: string; rejectUnauthorized: boolean };
}

const dockerConfig = z.object({ currentContext: z.string().optional() });
const contextMeta = z.object({
  Endpoints: z.object({ docker: z.object({ Host: z.string(), SkipTLSVerify: z.boolean().default(false) }) }),
});

/** The places to try, in order. There are several only when nothing names an engine. */
export function endpointsFor(host: string | undefined, env: NodeJS.ProcessEnv = process.env): DockerEndpoint[] {
  const home = env.HOME || homedir();
  const configDir = env.DOCKER_CONFIG || join(home, ".docker");
  const named = host ?? env.DOCKER_HOST;
  if (named) {
    const wantsTls = env.DOCKER_TLS_VERIFY || env.DOCKER_TLS || named.startsWith("https:");
    const verify = Boolean(env.DOCKER_TLS_VERIFY) || !env.DOCKER_TLS;
    return [endpointAt(named, wantsTls ? tlsIn(env.DOCKER_CERT_PATH || configDir, verify) : undefined)];
  }

  const context = env.DOCKER_CONTEXT || readJson(join(configDir, "config.json"), dockerConfig)?.currentContext;
  if (context && context !== "default") return [contextEndpoint(configDir, context)];

  if (process.platform === "win32") return [endpointAt("npipe:////./pipe/docker_engine")];
  const usual = [
    join(env.XDG_RUNTIME_DIR || `/run/user/${process.getuid?.()}`, "docker.sock"),
    join(home, ".docker/run/docker.sock"),
    join(home, ".docker/desktop/docker.sock"),
    join(home, ".colima/default/docker.sock"),
    join(home, ".config/colima/default/docker.sock"),
  ];
  return ["/var/run/docker.sock", ...usual.filter((path) => existsSync(path))].map((path) =>
    endpointAt(`unix://${path}`),
  );
}

function contextEndpoint(configDir: string, name: string): DockerEndpoint {
  const folder = hash("sha256", name);
  const docker = readJson(join(configDir, "contexts/meta", folder, "meta.json"), contextMeta)?.Endpoints.docker;
  if (!docker) {
    throw new TurnholdError(
      "sandbox_unavailable",
      `The Docker context "${name}" is not in ${configDir}. Choose another with: docker context use NAME`,
    );
  }
  const tlsDir = join(configDir, "contexts/tls", folder, "docker");
  const wantsTls = existsSync(tlsDir) || docker.SkipTLSVerify;
  return endpointAt(docker.Host, wantsTls ? tlsIn(tlsDir, !docker.SkipTLSVerify) : undefined);
}

function endpointAt(url: string, tls?: DockerEndpoint["tls"]): DockerEndpoint {
  const socketPath = /^(?:unix|npipe):\/\/(.+)$/.exec(url)?.[1] ?? (url.startsWith("/") ? url : undefined);
  if (socketPath) return { url, address: { socketPath } };
  // Parsed under a scheme with no default port, so that an explicit :80 or :443 is kept.
  const tcp = url.replace(/^https?:/, "tcp:");
  const parsed = tcp.startsWith("tcp://") && URL.canParse(tcp) ? new URL(tcp) : undefined;
  if (parsed?.hostname) {
    const port = Number(parsed.port || (tls ? 2376 : 2375));
    return { url, address: { host: parsed.hostname.replace(/^\[|\]$/g, ""), port }, tls };
  }
  const remedy = url.startsWith("ssh:")
    ? "Forward the socket (ssh -NL /tmp/docker.sock:/var/run/docker.sock HOST) and use unix:///tmp/docker.sock."
    : "Use unix:///path/to/docker.sock or tcp://host:port.";
  throw new TurnholdError("sandbox_unavailable", `The Docker address "${url}" is not supported. ${remedy}`);
}

function tlsIn(dir: string, rejectUnauthorized: boolean): DockerEndpoint["tls"] {
  const [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map((name) => readText(join(dir, name)));
  return { ca, cert, key, rejectUnauthorized };
}

function readText(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8");
  } catch (error) {
    if (systemCodeOf(error) === "ENOENT") return undefined;
    throw unreadable(path, error);
  }
}

function readJson<Schema extends z.ZodType>(path: string, schema: Schema): z.output<Schema> | undefined {
  const text = readText(path);
  try {
    return text?.trim() ? schema.parse(JSON.parse(text)) : undefined;
  } catch (error) {
    // Not the parser's message: it quotes the file, which may hold registry logins.
    throw unreadable(path, error instanceof SyntaxError ? "it is not JSON" : "it has an unexpected shape");
  }
}

function unreadable(path: string, error: unknown): TurnholdError {
  return new TurnholdError(
    "sandbox_unavailable",
    `Docker's ${path} cannot be read (${messageOf(error)}). Mend it, or set DOCKER_HOST.`,
  );
}

/** The error for an engine that gave no answer, with what to do about it. */
export function unreachable({ url }: DockerEndpoint, cause: unknown): TurnholdError {
  const code = systemCodeOf(cause);
  const start =
    process.platform === "linux"
      ? "Start it (sudo systemctl start docker), install it, or set DOCKER_HOST."
      : "Start Docker Desktop (or: colima start), or set DOCKER_HOST.";
  const lasting =
    code === "EACCES" || code === "EPERM"
      ? `Permission to use Docker at ${url} was denied. Run: sudo usermod -aG docker $USER, and log in again; or use rootless Docker.`
      : /CERT|SSL|TLS|EPROTO|SIGNATURE/.test(code ?? "") &&
        `TLS with Docker at ${url} failed (${messageOf(cause)}). Check DOCKER_TLS_VERIFY and DOCKER_CERT_PATH.`;
  if (lasting) return new TurnholdError("sandbox_unavailable", lasting, { cause });
  const message = `No Docker engine answers at ${url} (${messageOf(cause)}). ${start}`;
  return new TransientError("sandbox_unavailable", message, { cause });
}
