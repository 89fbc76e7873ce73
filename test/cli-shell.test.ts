import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { scratchDir } from "./support/agents.js";
import { startNode } from "./support/processes.js";
import { describeLocal } from "./support/sandboxes.js";
import { servedSession } from "./support/shells.js";
import { CTRL_C, terminal } from "./support/terminal.js";
import { ALL_ONLY } from "./support/tiers.js";

function piped(args, input = "") {
  const { child, exited } = startNode("dist/cli/main.js", args);
  child.stdin.end(input);
  return exited;
}

describeLocal("turnhold shell", () => {
  test("passes keys and sizes on, detaches with the tty restored, and reattaches", async () => {
    const { url } = await servedSession();
    const around = (command) => `tty; was=$(stty -g); ${command}; [ $(stty -g) = $was ] && echo Restored`;
    const first = terminal(`shell s1 --url ${url}`, {}, 200, around);
    await first.answer("$ ", "X=kept; stty size; sh -c 'echo up$((1)); exec sleep 1000'\r");
    await first.shows("50 200");
    await first.answer("up1", CTRL_C);
    execFileSync("stty", ["-F", first.rows()[0].trim(), "cols", "190"]);
    await first.answer("$ ", "until stty size | grep 190; do sleep 0.05; done\r");
    await first.answer("50 190", "\x1dd");
    await first.shows("Restored");
    const [, reattach] = /To reattach: turnhold (.*)/.exec(first.rows().join("\n"));

    const second = terminal(reattach);
    await second.answer("50 190", "echo $X; exit 9\r");
    await second.shows("\rkept");
    expect(await second.exited).toBe(9);
    expect(await piped(reattach.split(" "))).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("terminal_not_found"),
    });
  });

  test("types a pipe into the shell, and ends with it", ALL_ONLY, async () => {
    const { url } = await servedSession();
    const result = await piped(["shell", "s1", "--url", url], "sleep 0.5; echo sum$((1+2))\n(exit 4)");
    expect(result).toMatchObject({ code: 4, stdout: expect.stringContaining("sum3"), stderr: "" });
  });

  test("with no server has its own computer, and commits before it leaves", ALL_ONLY, async () => {
    const where = ["--data-dir", scratchDir()];
    const local = [...where, "--sandbox", "local"];
    expect((await piped(["shell", "s1", ...local])).stderr).toContain("session_not_found");
    await piped(["run", "$ echo one > a.txt", "--session", "s1", ...local]);
    expect(await piped(["shell", "s1", ...local], "cp a.txt b.txt; exit 6\n")).toMatchObject({ code: 6 });
    expect((await piped(["sessions", "files", "s1", ...where])).stdout).toContain("b.txt");
  });
});
