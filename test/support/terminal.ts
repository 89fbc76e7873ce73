import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { expect, onTestFailed, onTestFinished } from "vitest";
import { packageDir } from "../../src/core/folders.js";
import { eventually, scratchDir } from "./agents.js";

export const [CTRL_C, CTRL_D] = ["\x03", "\x04"];

/** The rows that this output leaves on a terminal. It knows the sequences that readline uses, and drops colours. */
export function rowsOf(output: string, columns: number) {
  const rows: string[][] = [[]];
  let [row, column] = [0, 0];
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it reads
  for (const [text, digits, command] of output.matchAll(/\x1b\[(\d*)([A-Za-z])|./gsu)) {
    const amount = Number(digits || 1);
    if (command === "A") row -= amount;
    else if (command === "C") column += amount;
    else if (command === "D") column -= amount;
    else if (command === "G") column = amount - 1;
    else if (command === "J") rows.splice(row, rows.length, rows[row].slice(0, column));
    else if (text === "\r") column = 0;
    else if (text === "\n") rows[++row] ??= [];
    else if (!command) {
      if (column === columns) {
        column = 0;
        rows[++row] ??= [];
      }
      rows[row][column++] = text;
    }
  }
  return rows.map((cells) =>
    Array.from(cells, (cell) => cell ?? " ")
      .join("")
      .trimEnd(),
  );
}

/** The CLI on a terminal of its own. */
export function terminal(args, more = {}, columns = 80) {
  const env = {
    PATH: process.env.PATH,
    HOME: scratchDir(),
    NODE: process.execPath,
    CLI: join(packageDir(), "dist/cli/main.js"),
    ...more,
  };
  const child = spawn("script", ["-qefc", `stty cols ${columns} rows 50; exec "$NODE" "$CLI" ${args}`, "/dev/null"], {
    env,
  });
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
