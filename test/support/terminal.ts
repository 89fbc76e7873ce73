import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { packageDir } from "../../src/core/folders.js";
import { eventually, scratchDir } from "./agents.js";

export const [CTRL_C, CTRL_D] = ["\x03", "\x04"];

/** The CLI on a terminal of its own. */
export function terminal(args) {
  const env = {
    PATH: process.env.PATH,
    HOME: scratchDir(),
    NODE: process.execPath,
    CLI: join(packageDir(), "dist/cli/main.js"),
  };
  const child = spawn("script", ["-qefc", `exec "$NODE" "$CLI" ${args}`, "/dev/null"], { env });
  onTestFinished(() => void child.kill());
  let screen = "";
  child.stdout.on("data", (text) => (screen += text));
  const shows = async (text) => {
    await eventually(() => expect(screen).toContain(text));
    screen = screen.slice(screen.indexOf(text) + text.length);
  };
  return { shows, type: (keys) => child.stdin.write(keys), exited: once(child, "exit").then(([code]) => code) };
}
