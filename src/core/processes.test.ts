import { spawn } from "node:child_process";
import { once } from "node:events";
import { expect, onTestFinished, test } from "vitest";
import { familyOf, processAt } from "./processes.js";

test.runIf(process.platform === "linux")(
  "a name with spaces and brackets cannot pass for a state or a parent",
  async () => {
    const program = 'process.title = "a) Z 1 (b"; console.log(); process.stdin.resume()';
    const child = spawn(process.execPath, ["-e", program], { env: {} });
    onTestFinished(() => void child.kill());
    await once(child.stdout, "data");
    expect(processAt(child.pid)).toMatchObject({ name: "a) Z 1 (b", parent: process.pid });
  },
);

test("a family lists parents before their children, whatever their pids, and nobody else", () => {
  const parents = { 2: 7, 3: 1, 7: 9, 9: 1 };
  const all = Object.entries(parents).map(([pid, parent]) => ({ pid: Number(pid), parent }));
  expect(familyOf(9, all)).toEqual([9, 7, 2]);
});
