// GuestFiles as it really runs: in a process of its own, on tmpfs, and never as root.
import { execFile, spawn } from "node:child_process";
import { chmodSync, chownSync, mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { buildSync } from "esbuild";
import { onTestFinished } from "vitest";
import { TurnholdError } from "../../src/core/errors.js";
import { DESCRIBE_SCRIPT } from "./random-tree.js";

export const LIMITS = { maxBytes: 2 ** 31, maxEntries: 1_000_000 };
export const CONVERSATION = { harness: "claude", harnessVersion: "1.0.0", nativeId: "c0ffee" } as const;
export const TRANSCRIPT = "../runtime/claude/projects/-workspace/c0ffee.jsonl";

const PROGRAM = `
import { isMainThread } from "node:worker_threads";
import { GuestFiles } from "./src/guest/files/guest-files.js";
const files = new GuestFiles({ workspaceDir: "workspace", runtimeDir: "runtime", homeDir: "home", scratchDir: "tmp" });
const bytesRead = () => Number(/rchar: (\\d+)/.exec(readFileSync("/proc/thread-self/io", "utf8"))[1]);
import { readFileSync } from "node:fs";
async function* pieces(bytes) { for (let at = 0; at < bytes.length; at += 50_001) yield bytes.subarray(at, at + 50_001); }
if (!isMainThread) await import("./src/guest/files/thread-main.js");
else process.on("message", async ({ restore, capture, stopAfter }) => {
  try {
    const [before, parts] = [bytesRead(), []];
    if (restore) await files.restore(pieces(restore));
    else for await (const part of files.capture(capture)) if (parts.push(part) === stopAfter) break;
    process.send({ bytes: Buffer.concat(parts), read: bytesRead() - before });
  } catch ({ code, message }) {
    process.send({ error: { code, message } });
  }
});`;

let bundle: string | undefined;
const user = process.getuid?.() === 0 ? { uid: 1000, gid: 1000 } : {};
const PATH = "/usr/local/bin:/usr/bin:/bin";

/** `workspaceBytes` gives it a tmpfs of that size, in a mount namespace of its own. */
export function startGuest({ path = PATH, workspaceBytes = 0 } = {}) {
  bundle ??= buildSync({
    stdin: { contents: PROGRAM, resolveDir: fileURLToPath(new URL("../..", import.meta.url)) },
    bundle: true,
    platform: "node",
    format: "esm",
    write: false,
  }).outputFiles[0].text;
  const root = mkdtempSync("/dev/shm/turnhold-test-");
  const workspace = `${root}/workspace`;
  const folders = ["workspace", "runtime", "home", "tmp"].map((name) => `${root}/${name}`);
  for (const folder of folders) mkdirSync(folder);
  for (const folder of user.uid ? [root, ...folders] : []) chownSync(folder, 1000, 1000);
  writeFileSync(`${root}/guest.mjs`, bundle);
  chmodSync(`${root}/guest.mjs`, 0o644);

  const small = [
    "bwrap",
    "--unshare-user",
    "--dev-bind",
    "/",
    "/",
    "--size",
    `${workspaceBytes}`,
    "--tmpfs",
    workspace,
  ];
  const [program, ...args] = [...(workspaceBytes ? small : []), process.execPath, "guest.mjs"];
  const child = spawn(program, args, {
    ...user,
    cwd: root,
    env: { PATH: path, HOME: root },
    stdio: ["ignore", "inherit", "inherit", "ipc"],
    serialization: "advanced",
  });
  const exited = new Promise((resolve) => child.once("exit", resolve));
  const ask = (request) =>
    new Promise<{ bytes: Buffer; read: number }>((resolve, reject) => {
      child.once("message", ({ error, ...reply }) =>
        error ? reject(new TurnholdError(error.code, error.message)) : resolve(reply),
      );
      exited.then(() => reject(new Error("The guest exited.")));
      child.send(request);
    });
  const run = (script: string) =>
    promisify(execFile)("bash", ["--norc", "-c", script], {
      ...user,
      cwd: root,
      env: { PATH, HOME: root },
      maxBuffer: 2 ** 28,
    });

  let stopping: Promise<unknown> | undefined;
  const guest = {
    root,
    workspace,
    user,
    /** Runs in the workspace, even if its mode shuts its owner out. */
    async sh(script: string) {
      const enter = 'm=$(stat -c %a workspace); chmod u+x workspace; cd workspace; chmod 0$m "$PWD"';
      return (await run(`${enter}\n${script}`)).stdout;
    },
    describe: () => guest.sh(DESCRIBE_SCRIPT),
    say: (line = "{}") => run(`cd runtime; mkdir -p $(dirname ${TRANSCRIPT}); echo '${line}' >> ${TRANSCRIPT}`),
    /** Also tells how many bytes the guest read. */
    measure: (
      {
        full = false,
        home = LIMITS,
        tmp = undefined,
        maxBytes = LIMITS.maxBytes,
        maxEntries = LIMITS.maxEntries,
        ...call
      } = {},
      stopAfter = 0,
    ) => ask({ capture: { full, ...call, limits: { workspace: { maxBytes, maxEntries }, home, tmp } }, stopAfter }),
    capture: async (options = {}) => (await guest.measure(options)).bytes,
    async restore(stream: Uint8Array | AsyncIterable<Uint8Array>) {
      await ask({ restore: stream instanceof Uint8Array ? stream : await gather(stream) });
    },
    stop() {
      if (child.connected) child.disconnect();
      stopping ??= exited.then(() => run(`chmod -R u+rwX ${root}; rm -rf ${root}`));
      return stopping;
    },
  };
  onTestFinished(async () => void (await guest.stop()));
  return guest;
}

export type Guest = ReturnType<typeof startGuest>;

export async function gather(stream: AsyncIterable<Uint8Array>) {
  const pieces = [];
  for await (const piece of stream) pieces.push(piece);
  return Buffer.concat(pieces);
}

export async function* streamOf(...pieces: Uint8Array[]) {
  yield* pieces;
}
