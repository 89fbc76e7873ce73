import { createReadStream, existsSync } from "node:fs";
import { json, text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { type LfsBatchReply, spellingsOf } from "../../core/git-gateway.js";
import type { LfsPushCall } from "../protocol/remotes.js";
import { type AskLfs, lfsAt } from "./gateway.js";
import { gitSetting, type LfsPointer, newPointers } from "./pointers.js";

// The guest's program as a command, which moves LFS objects through the gateway where there is no git-lfs:
//   lfs <port> get <oid> <size>   prints an object of this folder's `origin`
//   lfs <port> push               uploads the objects that the push on its standard input needs

const BATCH_SIZE = 100;

const nameOf = ({ path }: LfsPointer): string => Buffer.from(path, "latin1").toString();

async function upload(ask: AskLfs, ref: string, pointers: LfsPointer[]): Promise<void> {
  const batch = { operation: "upload", ref: { name: ref }, objects: pointers.map(({ oid, size }) => ({ oid, size })) };
  const { objects } = (await json(await ask("POST", "batch", JSON.stringify(batch)))) as LfsBatchReply;
  for (const [at, pointer] of pointers.entries()) {
    const { error, actions } = objects[at] ?? {};
    if (error) throw new Error(`${nameOf(pointer)}: ${error.message}`);
    if (!actions) continue;
    if (!pointer.file)
      throw new Error(`${nameOf(pointer)} is a pointer to an object that neither side has. Commit the file itself`);
    await text(await ask("PUT", `${pointer.oid}/${pointer.size}`, createReadStream(pointer.file)));
  }
}

async function push(port: number, { url, updates }: LfsPushCall): Promise<void> {
  if (!existsSync(".git")) return;
  const pointers = newPointers(updates.flatMap(({ oldId, newId }) => [newId, `^${oldId}`]));
  const server = pointers.length > 0 && gitSetting("--file", ".lfsconfig", "lfs.url").replace(/\/+$/, "");
  if (server && !spellingsOf(url).some((spelling) => server === `${spelling}/info/lfs`))
    throw new Error(".lfsconfig names a server of its own, and turnhold uploads only to the repository's");
  for (let at = 0; at < pointers.length; at += BATCH_SIZE)
    await upload(lfsAt(port, url), updates[0]?.ref ?? "", pointers.slice(at, at + BATCH_SIZE));
}

const [port, command, oid, size] = process.argv.slice(3);
try {
  if (command === "push") await push(Number(port), (await json(process.stdin)) as LfsPushCall);
  else
    await pipeline(await lfsAt(Number(port), gitSetting("remote.origin.url"))("GET", `${oid}/${size}`), process.stdout);
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
