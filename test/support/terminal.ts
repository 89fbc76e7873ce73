import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFailed, onTestFinished } from "vitest";
import { packageDir } from "../../src/core/folders.js";
import { eventually, scratchDir } from "./agents.js";
import { rowsOf } from "./screen.js";

export const [CTRL_C, CTRL_D] = ["\x03", "\x04"];

/** The CLI on a terminal of its own. `around` gives the shell line that runs it. */
export function terminal(args, more = {}, columns = 80, around = (command) => `exec ${command}`) {
  const env = {
    PATH: process.env.PATH,
    HOME: scratchDir(),
    NODE: process.execPath,
    CLI: join(packageDir(), "dist/cli/main.js"),
    ...more,
  };
  const line = `stty cols ${columns} rows 50; ${around(`"$NODE" "$CLI" ${args}`)}`;
  const child = spawn("script", ["-qefc", line, "/dev/null"], { env });
  onTestFinished(() => void child.kill());
  onTestFailed(() => console.error(rowsOf(output, columns).join("\n")));
  let screen = "";
  let output = "";
  child.stdout.setEncoding("utf8").on("data", (text) => {
    screen += text;
    output += text;
  });
  const shows = async (text) => {
    await eventually(() => expect(screen).toContain(text));
    screen = screen.slice(screen.indexOf(text) + text.length);
  };
  const type = (keys) => child.stdin.write(keys);
  const answer = (question, keys) => shows(question).then(() => type(keys));
  return {
    shows,
    type,
    answer,
    rows: () => rowsOf(output, columns),
    exited: once(child, "exit").then(([code]) => code),
  };
}
