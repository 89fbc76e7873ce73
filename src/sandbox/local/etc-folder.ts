import { createHash } from "node:crypto";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { cacheDir } from "../../core/folders.js";
import { GUEST_ACCOUNT } from "../accounts.js";
import type { HostMount } from "./host-files.js";
import { type EtcEntry, publicEtc } from "./public-etc.js";

const OWN_ETC = {
  passwd: `${GUEST_ACCOUNT.passwd}\nnobody:x:65534:65534::/:/bin/false\n`,
  group: `${GUEST_ACCOUNT.group}\nnogroup:x:65534:\n`,
  hosts: "127.0.0.1 localhost computer\n::1 localhost\n",
};

/** The copies that this process has made or found. */
const copies = new Map<string, string>();

/**
 * A folder on the host to show as /etc, with a place for each of `mounts` that lies in it. It is a copy: through a
 * mount of the host's file, a computer would see a token that is put there later.
 */
export function etcFolder(mounts: HostMount[]): string {
  const places = mounts.flatMap((each) =>
    "source" in each && each.target.startsWith("/etc/")
      ? { name: each.target.slice("/etc/".length), isFolder: statSync(each.source).isDirectory() }
      : [],
  );
  // Installing a package changes one of these, and its program then runs in the next computer.
  const changed = ["/etc", "/var/lib/dpkg/status"].map((path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs);
  const key = JSON.stringify([places, changed]);
  const known = copies.get(key);
  if (known && existsSync(known)) return known;

  const entries = publicEtc();
  for (const [name, text] of Object.entries(OWN_ETC)) entries.set(name, { content: Buffer.from(text) });
  for (const { name, isFolder } of places)
    entries.set(name, isFolder ? { folder: true } : { content: Buffer.alloc(0) });
  const copy = store(entries);
  copies.set(key, copy);
  return copy;
}

/** In the cache, under a digest of the content, so that processes share one copy. */
function store(entries: Map<string, EtcEntry>): string {
  const digest = createHash("sha256");
  for (const [name, entry] of entries) {
    if ("content" in entry)
      digest.update(`${name}\0${entry.executable}\0${entry.content.length}\0`).update(entry.content);
    else digest.update(JSON.stringify([name, entry]));
  }
  const copy = join(cacheDir(), "etc", digest.digest("hex").slice(0, 32));
  if (existsSync(copy)) return copy;
  try {
    mkdirSync(dirname(copy), { recursive: true });
    const partial = write(entries, `${copy}.partial-`);
    try {
      renameSync(partial, copy);
    } finally {
      rmSync(partial, { recursive: true, force: true });
    }
    return copy;
  } catch {
    // Another process was first, or this one's account has no cache that it can write to.
    if (existsSync(copy)) return copy;
    const temporary = write(entries, join(tmpdir(), "turnhold-etc-"));
    process.once("exit", () => rmSync(temporary, { recursive: true, force: true }));
    return temporary;
  }
}

/** Modes are set apart from the umask: under root, computers run as another user. */
function write(entries: Map<string, EtcEntry>, prefix: string): string {
  const root = mkdtempSync(prefix);
  chmodSync(root, 0o755);
  const makeFolder = (path: string): void => {
    if (existsSync(path)) return;
    makeFolder(dirname(path));
    mkdirSync(path);
    chmodSync(path, 0o755);
  };
  for (const [name, entry] of entries) {
    const path = join(root, name);
    makeFolder("folder" in entry ? path : dirname(path));
    if ("link" in entry) symlinkSync(entry.link, path);
    if (!("content" in entry)) continue;
    writeFileSync(path, entry.content);
    chmodSync(path, entry.executable ? 0o755 : 0o644);
  }
  return root;
}
