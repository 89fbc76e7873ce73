import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { readRepositoryUrl, repositoryAddress } from "../../core/repository-url.js";
import { LfsClient, type LfsObject, lfsEndpointOf, verifiedLfsContent } from "../../gateway/git/lfs-client.js";
import { LfsRefusal } from "../../gateway/git/lfs-connections.js";
import { fromLatin1 } from "../../guest/protocol/entries.js";
import { accessForPart, type Clone, type FetchJob } from "./fetch-job.js";
import { attempted, gitIn } from "./git.js";
import { type Config, settingOf } from "./git-config.js";

/** Where a repository's LFS objects come from. */
export interface LfsSource {
  /** The repository's own server, which git in a computer can ask again. */
  isOwnServer: boolean;
  /** Asks for a batch of objects, and gives the way to read each of them, verified. */
  open(objects: LfsObject[]): Promise<(object: LfsObject) => AsyncIterable<Uint8Array>>;
  close(): void;
}

/** From the `lfs` folder of a repository. */
export const lfsObjectPath = (oid: string): string => `objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}/${oid}`;

async function storeOf(url: string, signal: AbortSignal | undefined): Promise<string> {
  const path = resolve(fileURLToPath(url));
  for (const dir of [path, `${path}.git`]) {
    const git = gitIn("/", signal, {}, { GIT_CEILING_DIRECTORIES: resolve(dir, "..") });
    const found = await attempted(git("-C", dir, "rev-parse", "--git-common-dir"));
    if (found) return resolve(dir, fromLatin1(found), "lfs");
  }
  throw new LfsRefusal(`${url} has no LFS objects`);
}

function onDisk(store: string): LfsSource {
  async function* read(object: LfsObject): AsyncGenerator<Uint8Array> {
    const path = join(store, lfsObjectPath(object.oid));
    // Opening a FIFO would wait for ever.
    if (!(await stat(path).catch(() => undefined))?.isFile())
      throw new LfsRefusal("the repository's folder does not have the object");
    yield* verifiedLfsContent(object, createReadStream(path));
  }
  return { isOwnServer: false, open: async () => read, close: () => {} };
}

/** The endpoint that `.lfsconfig` names in place of the repository's own. Throws if it is not allowed. */
async function otherEndpoint(url: string, config: Config, { access }: FetchJob): Promise<string | undefined> {
  const written = settingOf(config, "lfs.url") ?? settingOf(config, "remote.origin.lfsurl");
  if (!written) return undefined;
  const { url: endpoint, problem } = readRepositoryUrl(written);
  if (endpoint === undefined) throw new LfsRefusal(`the URL in .lfsconfig ${problem}`);
  if (endpoint.replace(/\/+$/, "") === lfsEndpointOf(url)) return undefined;
  if (repositoryAddress(endpoint).transport !== "http")
    throw new LfsRefusal("the URL in .lfsconfig must be https or http");
  const refusal = await access.refusalOfSubmodule(endpoint);
  if (refusal) throw new LfsRefusal(`${endpoint}, which .lfsconfig names, is refused, since ${refusal}`);
  return endpoint;
}

/** `config` is the repository's `.lfsconfig`. A repository on this host has its objects there, whatever that says. */
export async function openLfsSource({ dir, url }: Clone, config: Config, job: FetchJob): Promise<LfsSource> {
  const { signal } = job;
  if (repositoryAddress(url).transport === "file") return onDisk(await storeOf(url, signal));
  const endpoint = await otherEndpoint(url, config, job);
  const head = await attempted(gitIn(dir, signal)("symbolic-ref", "--quiet", "HEAD"));
  const token = await accessForPart(job).token(endpoint ?? url);
  const client = new LfsClient({ repository: url, endpoint, token, ref: head && fromLatin1(head), signal });
  return {
    isOwnServer: endpoint === undefined,
    async open(objects) {
      const answers = await client.batch("download", objects);
      // An answer serves once, so that a second try asks again and gets a link that has not expired.
      return (object) => {
        const answer = answers.get(object.oid);
        answers.delete(object.oid);
        return client.download(object, answer);
      };
    },
    close: () => client.close(),
  };
}
