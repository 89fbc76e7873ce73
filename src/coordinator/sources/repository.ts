import { lstat, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { finished } from "node:stream/promises";
import { setTimeout } from "node:timers/promises";
import type { Limits } from "../../protocol/checkpoint/object.js";
import type { Entry } from "../../protocol/entries.js";
import type { WorkspaceOrigin } from "../../protocol/workspace.js";
import { sourceUnavailable, tooLarge } from "./entries.js";
import { type Git, gitIn } from "./git.js";
import { inScratchFolder } from "./scratch.js";
import { walk } from "./walk.js";

type Repository = Omit<Extract<WorkspaceOrigin, { type: "repository" }>, "type">;

const DEFAULT_DEPTH = 50;
const MEASURE_EVERY_MS = 100;

/** Git renames and removes its files as it goes, so one that has gone counts for nothing. */
async function bytesIn(dir: string): Promise<number> {
  let bytes = 0;
  for (const name of await readdir(dir).catch(() => [])) {
    const stats = await lstat(join(dir, name)).catch(() => undefined);
    bytes += stats?.isDirectory() ? await bytesIn(join(dir, name)) : (stats?.size ?? 0);
  }
  return bytes;
}

/** Git has no limit of its own for a fetch. What it downloads goes into the workspace, so that is the bound. */
function download(git: Git, dir: string, args: string[], { maxBytes }: Limits): Promise<void> {
  return git.stream(["fetch", ...args], async (output) => {
    const ended = finished(output.resume()).then(
      () => true,
      () => true,
    );
    for (let over = false; !over; ) {
      over = await Promise.race([ended, setTimeout(MEASURE_EVERY_MS, false, { ref: false })]);
      if ((await bytesIn(join(dir, ".git", "objects"))) > maxBytes)
        throw tooLarge("The repository's download, with its history,", `maxBytes is ${maxBytes}`);
    }
  });
}

/** Fetches one ref into a new repository, and makes it HEAD. It writes no file of the work tree. */
export async function fetchHead(
  git: Git,
  dir: string,
  { url, ref = "HEAD", depth = DEFAULT_DEPTH }: Repository,
  limits: Limits,
): Promise<void> {
  await git("init", "--quiet", "--template=");
  const listed = (await git("ls-remote", "--symref", "--", url, ref)).toString();
  const shallow = depth > 0 ? [`--depth=${depth}`] : [];
  await download(git, dir, ["--quiet", "--no-tags", "--no-recurse-submodules", ...shallow, "--", url, ref], limits);
  const commit = (await git("rev-parse", "FETCH_HEAD^{commit}")).toString().trim();
  const named = `refs/heads/${ref.replace(/^refs\/heads\//, "")}`;
  const branch =
    ref === "HEAD" ? /^ref: (refs\/heads\/\S+)\tHEAD$/m.exec(listed)?.[1] : listed.includes(`\t${named}\n`) && named;
  if (branch) await git("symbolic-ref", "HEAD", branch);
  await git("update-ref", ...(branch ? [] : ["--no-deref"]), "HEAD", commit);
  await git("config", "user.name", "Agent");
  await git("config", "user.email", "agent@turnhold.invalid");
  await git("config", "core.logAllRefUpdates", "true");
  await rm(join(dir, ".git", "FETCH_HEAD"));
}

/** Asked before the checkout: a small pack can hold more than the host's disk does. */
function checkSize(git: Git, { maxBytes, maxEntries }: Limits): Promise<void> {
  return git.stream(["ls-tree", "-r", "-t", "-l", "HEAD"], async (input) => {
    let [entries, bytes] = [0, 0];
    for await (const line of createInterface({ input })) {
      bytes += Number(/^\d+ blob \w+ +(\d+)\t/.exec(line)?.[1] ?? 0);
      if (bytes > maxBytes) throw tooLarge("The repository", `maxBytes is ${maxBytes}`);
      if (++entries > maxEntries) throw tooLarge("The repository", `maxEntries is ${maxEntries}`);
    }
  });
}

/** A token alone is a password for the user that GitHub and most others accept; `user:token` names another. */
function authorization(token: string | undefined): Record<string, string> {
  if (!token) return {};
  const basic = Buffer.from(token.includes(":") ? token : `x-access-token:${token}`).toString("base64");
  return { "http.extraHeader": `Authorization: Basic ${basic}` };
}

/** A checkout made on the host. The token is only ever in the environment of the host's git. */
export function repositoryEntries(
  repository: Repository,
  token: string | undefined,
  limits: Limits,
  signal: AbortSignal,
): AsyncGenerator<Entry> {
  return inScratchFolder(async function* (dir) {
    const git = gitIn(dir, signal, authorization(token));
    try {
      await fetchHead(git, dir, repository, limits);
      await checkSize(git, limits);
      await git("reset", "--quiet", "--hard");
      await git("config", "remote.origin.url", repository.url);
      await git("config", "remote.origin.fetch", "+refs/heads/*:refs/remotes/origin/*");
      yield* walk(dir);
    } catch (error) {
      signal.throwIfAborted();
      throw sourceUnavailable(
        repository.url,
        error,
        "Check the URL, the ref and the token. Redirects are not followed.",
      );
    }
  });
}
