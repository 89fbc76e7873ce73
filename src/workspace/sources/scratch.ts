import { once } from "node:events";
import { lstat, mkdir, mkdtemp, readdir, rename, rm } from "node:fs/promises";
import { createServer, type Server } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { warn } from "../../core/errors.js";
import { isListening } from "../../core/listening.js";
import { fitsSocketPath } from "../../core/socket-path.js";

const PREFIX = "turnhold-source-";

/** A socket that the folder's owner listens on. A process id would mislead after a restart, and between containers. */
const OWNER = "owner";

/** How long a folder without a socket is taken to be in use. */
const UNMARKED_MS = 86_400_000;

const fitsSocket = (root: string): boolean => fitsSocketPath(join(root, OWNER));

async function mark(root: string, server: Server): Promise<void> {
  // Under another name until it listens: before that it refuses connections, as a dead owner's does.
  await once(server.listen({ path: join(root, "new"), exclusive: true }), "listening");
  await rename(join(root, "new"), join(root, OWNER));
}

async function isAbandoned(root: string): Promise<boolean> {
  const stats = await lstat(root).catch(() => undefined);
  if (!stats?.isDirectory() || stats.uid !== process.geteuid?.()) return false;
  const isOwned = fitsSocket(root) ? await isListening(join(root, OWNER)) : undefined;
  return !(isOwned ?? Date.now() - stats.mtimeMs <= UNMARKED_MS);
}

/** The socket goes last, so that a removal which is cut short is taken up again. */
async function remove(root: string): Promise<void> {
  for (const path of [join(root, "files"), root]) await rm(path, { recursive: true, force: true });
}

async function removeAbandoned(): Promise<void> {
  for (const name of await readdir(tmpdir()).catch(() => [])) {
    const root = join(tmpdir(), name);
    if (name.startsWith(PREFIX) && (await isAbandoned(root)))
      await remove(root).catch((error: unknown) => warn(`Could not remove ${root}`, error));
  }
}

/** Yields from a folder of this process's own, which is removed afterwards, or by the next caller if this one is killed. */
export async function* inScratchFolder<Item>(use: (dir: string) => AsyncIterable<Item>): AsyncGenerator<Item> {
  await removeAbandoned();
  const root = await mkdtemp(join(tmpdir(), PREFIX));
  const server = createServer((socket) => socket.destroy()).unref();
  // Not every file system holds sockets. The folder then goes by its age.
  server.on("error", () => {});
  try {
    if (fitsSocket(root)) await mark(root, server).catch(() => {});
    await mkdir(join(root, "files"));
    yield* use(join(root, "files"));
  } finally {
    await remove(root).finally(() => server.close());
  }
}
