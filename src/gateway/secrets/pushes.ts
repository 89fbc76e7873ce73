import type { IncomingMessage } from "node:http";
import { isObject } from "../../core/json.js";
import { excessIn } from "../../core/json-shape.js";
import { loosestReading, type RequestPath } from "./request-path.js";

/** Tells the requests that write to a git repository. A server's own API for that is beyond it. */

/** `batch` asks where to fetch or to store LFS objects, and only its body says which. */
export type GitWrite = "push" | "lfs" | "batch";

/** The segments that a lenient server would be left with, each after a slash. */
function resolved(path: string): string {
  const kept: string[] = [];
  for (const segment of path.split("/").map((text) => text.replace(/[;?#\0].*/s, "").trim())) {
    if (segment === "..") kept.pop();
    else if (segment !== "" && segment !== ".") kept.push(segment);
  }
  return `/${kept.join("/")}`;
}

/** Whether `later` comes anywhere after `first`. One pattern with `.*` between them would take quadratic time. */
function follows(text: string, first: RegExp, later: RegExp): boolean {
  const found = first.exec(text);
  return found !== null && later.test(text.slice(found.index + found[0].length));
}

/** `onlyReads`: it has no body, and is a GET or a HEAD by every account. */
export function gitWriteOf(
  { headers }: IncomingMessage,
  target: RequestPath,
  onlyReads: boolean,
): GitWrite | undefined {
  const [path, query] = [loosestReading(target.path), loosestReading(target.query)];
  const types = `${headers["content-type"]} ${headers.accept}`.toLowerCase();
  if (follows(query, /service\W/, /receive-pack/) || types.includes("git-receive-pack")) return "push";
  if (onlyReads) return undefined;
  if (`${path}${query}`.includes("receive-pack")) return "push";
  const route = resolved(path);
  // Git's old way of pushing, which writes the repository's files by WebDAV.
  if (/\.git\/(refs|objects|info\/refs|head|packed-refs)(\/|$)/.test(route)) return "push";
  if (/\/objects\/batch(\.\w*)?$/.test(route)) return "batch";
  return follows(route, /lfs(?=\/)/, /\/objects(\/|$)/) || /\/objects\/[\da-f]{64}/.test(route) ? "lfs" : undefined;
}

/**
 * The body of a batch request that only downloads, or undefined. It is written anew, so that no server can find in it a
 * second `operation`, which some would prefer.
 */
export function downloadBatch(body: Buffer | undefined, { query }: RequestPath): Buffer | undefined {
  if (!body || excessIn(body)) return undefined;
  try {
    const batch: unknown = JSON.parse(body.toString());
    if (!isObject(batch) || batch.operation !== "download" || loosestReading(query).includes("operation")) return;
    const { operation, transfers, ref, objects, hash_algo } = batch;
    // Without "&", it has no such field for a server that reads it as a form either.
    return Buffer.from(JSON.stringify({ operation, transfers, ref, objects, hash_algo }).replaceAll("&", "\\u0026"));
  } catch {
    return undefined;
  }
}

/** The repository's URL, for an event. The agent chose the path, so it is cut short. */
export function repositoryUrl(origin: string, { path }: RequestPath): string {
  return `${origin}${path.replace(/\/(info\/(refs|lfs).*|git-receive-pack)$/, "")}`.slice(0, 500);
}
