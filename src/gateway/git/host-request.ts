import { once } from "node:events";
import { readdir, readFile } from "node:fs/promises";
import { request as httpRequest, type IncomingMessage, type OutgoingHttpHeaders } from "node:http";
import { connect, type LookupFunction, type Socket } from "node:net";
import { delimiter, join } from "node:path";
import { Readable } from "node:stream";
import { rootCertificates } from "node:tls";
import { isExemptFromProxy } from "../../core/no-proxy.js";
import { systemBundle } from "../../core/system-roots.js";
import { ProxyError } from "../dialer.js";
import { startVerifiedTls, type TrustedRoots } from "../server-tls.js";

export interface HostRequest {
  method: string;
  headers: OutgoingHttpHeaders;
  body?: AsyncIterable<Uint8Array> | Uint8Array[] | undefined;
  signal: AbortSignal;
  /** Stands in for the look-up of the URL's host, where no proxy does that. */
  lookup?: LookupFunction | undefined;
}

const CONNECT_TIMEOUT_MS = 30_000;
const IDLE_TIMEOUT_MS = 300_000;

const readAll = async (paths: string[]): Promise<string[]> =>
  (await Promise.all(paths.map((path) => readFile(path, "latin1").catch(() => "")))).filter(Boolean);

async function filesIn(dir: string): Promise<string[]> {
  return (await readdir(dir).catch(() => [])).flatMap((name) =>
    /^[\da-f]{8}\.\d+$/.test(name) ? join(dir, name) : [],
  );
}

async function readRoots(files: string[], dirs: string[]): Promise<string[]> {
  const named = await readAll([...files, ...(await Promise.all(dirs.map(filesIn))).flat()]);
  const system = files.length > 0 ? [] : await readAll([systemBundle() ?? ""]);
  const roots = [...named, ...system];
  return roots.length > 0 ? roots : [...rootCertificates];
}

function trustedBy(env: NodeJS.ProcessEnv): TrustedRoots {
  const files = [env.GIT_SSL_CAINFO, env.SSL_CERT_FILE].flatMap((path) => path || []);
  const dirs = [env.GIT_SSL_CAPATH, env.SSL_CERT_DIR].flatMap((paths) => (paths ? paths.split(delimiter) : []));
  return { key: JSON.stringify(["git", files, dirs]), read: () => readRoots(files, dirs) };
}

const hostOf = ({ hostname }: URL): string => hostname.replace(/^\[|\]$/g, "");
const portOf = ({ port, protocol }: URL): number => Number(port) || (protocol === "https:" ? 443 : 80);

/** As git chooses it. */
function proxyFor(url: URL, env: NodeJS.ProcessEnv): URL | undefined {
  const own = url.protocol === "https:" ? (env.https_proxy ?? env.HTTPS_PROXY) : env.http_proxy;
  const named = own ?? env.all_proxy ?? env.ALL_PROXY;
  if (!named || isExemptFromProxy(hostOf(url), env)) return undefined;
  const written = named.includes("://") ? named : `http://${named}`;
  if (/^https?:/i.test(written) && URL.canParse(written)) return new URL(written);
  throw new ProxyError(
    502,
    "The host's proxy is not an http or https one, and turnhold can pass git through no other.",
  );
}

function proxyHeaders({ username, password }: URL): OutgoingHttpHeaders {
  const credentials = Buffer.from(decodeURIComponent(`${username}:${password}`)).toString("base64");
  return username ? { "proxy-authorization": `Basic ${credentials}` } : {};
}

async function ready(socket: Socket, event: string, signal: AbortSignal): Promise<Socket> {
  const expire = (): Socket => socket.destroy(Object.assign(new Error("timed out"), { code: "ETIMEDOUT" }));
  socket.on("error", () => {}).setTimeout(CONNECT_TIMEOUT_MS, expire);
  try {
    await once(socket, event, { signal });
    return socket.setTimeout(IDLE_TIMEOUT_MS);
  } catch (error) {
    socket.destroy();
    throw error;
  }
}

async function open(url: URL, signal: AbortSignal, tunnel?: Socket, lookup?: LookupFunction): Promise<Socket> {
  const host = hostOf(url);
  const socket =
    tunnel ??
    (await ready(connect({ host, port: portOf(url), noDelay: true, ...(lookup && { lookup }) }), "connect", signal));
  if (url.protocol !== "https:") return socket;
  return ready(await startVerifiedTls(socket.setTimeout(0), host, trustedBy(process.env)), "secureConnect", signal);
}

async function tunnelTo(url: URL, proxy: URL, signal: AbortSignal): Promise<Socket> {
  const socket = await open(proxy, signal);
  const path = `${url.hostname}:${portOf(url)}`;
  const headers = { host: path, ...proxyHeaders(proxy) };
  const asking = httpRequest({ method: "CONNECT", path, headers, signal, createConnection: () => socket }).end();
  const [{ statusCode }] = (await once(asking, "connect")) as [IncomingMessage];
  if (statusCode === 200) return socket;
  socket.destroy();
  throw new ProxyError(502, `The host's proxy answered ${statusCode} when it was asked for ${path}.`);
}

/**
 * One HTTP request, with the authorities and the proxy that the host's git would use. Follows no redirect. The
 * connection ends with the answer, with `signal`, or after five minutes of silence.
 */
export async function hostRequest(url: URL, request: HostRequest): Promise<IncomingMessage> {
  const { method, headers, body, signal, lookup } = request;
  const proxy = proxyFor(url, process.env);
  const asked = url.protocol === "http:" ? proxy : undefined;
  const tunnel = proxy && !asked ? await tunnelTo(url, proxy, signal) : undefined;
  const socket = await open(asked ?? url, signal, tunnel, proxy ? undefined : lookup);
  try {
    const outgoing = httpRequest({
      method,
      path: `${asked ? url.origin : ""}${url.pathname}${url.search}`,
      headers: { ...headers, ...(asked && proxyHeaders(asked)), host: url.host },
      signal,
      createConnection: () => socket,
    });
    return await new Promise((resolve, reject) => {
      // An unasked-for change of protocol closes the request without an error.
      outgoing.on("response", resolve).on("error", reject).on("close", reject);
      Readable.from(body ?? [], { objectMode: false })
        .on("error", (error) => outgoing.destroy(error))
        .pipe(outgoing);
    });
  } catch (error) {
    socket.destroy();
    throw error;
  }
}
