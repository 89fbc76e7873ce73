import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { buildSync } from "esbuild";
import { afterAll, onTestFinished } from "vitest";

export const asRoot = process.geteuid?.() === 0;

/** A uid that is not root's: this user's own, or else nobody's. */
export const plainUid = asRoot ? 65534 : (process.geteuid?.() ?? 0);

// After the imports have loaded, so that this user needs no access to Node or to the checkout.
const DROP_ROOT = `
const uid = Number(process.env.RUN_AS);
if (uid && process.geteuid() === 0) { process.setgroups([]); process.setgid(uid); process.setuid(uid); }`;

interface StartOptions {
  uid?: number;
  cwd?: string;
  env?: Record<string, string>;
  /** A command that runs the rest of its arguments. */
  through?: (command: string[]) => string[];
}

/** Bundles `source`, whose imports are relative to `dir`, and returns a way to run it as a process of its own. */
export function nodeProgram(dir: string, source: string) {
  const home = mkdtempSync(join(tmpdir(), "turnhold-program-"));
  afterAll(() => rmSync(home, { recursive: true, force: true }));
  const outfile = join(home, "a", "b", "main.mjs");
  buildSync({
    stdin: { contents: DROP_ROOT + source, resolveDir: dir },
    banner: { js: `const require = process.getBuiltinModule("module").createRequire(import.meta.url);` },
    loader: { ".node": "empty" },
    bundle: true,
    platform: "node",
    format: "esm",
    outfile,
  });

  return (args: string[], { uid = 0, cwd = "/", env = {}, through = (command) => command }: StartOptions = {}) => {
    const [program = "", ...rest] = through([process.execPath, outfile, ...args]);
    const child = spawn(program, rest, {
      cwd,
      env: { PATH: process.env.PATH, HOME: home, RUN_AS: String(uid), ...env },
      // Its own process group, as a terminal would give it.
      detached: true,
    });
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const) child[name].on("data", (chunk) => (output[name] += chunk));
    const ended = once(child, "close").then(([code, signal]) => ({ code, signal, ...output }));
    const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
    child.stdin.on("error", () => {});
    onTestFinished(async () => {
      child.kill("SIGKILL");
      await ended;
    });
    const nextJson = async () => {
      const { value, done } = await lines.next();
      if (done) throw new Error(`The process ended: ${(await ended).stderr}`);
      return JSON.parse(value);
    };
    return { child, output, ended, nextJson };
  };
}
