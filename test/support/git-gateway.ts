import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { gatewayPathOf } from "../../src/core/git-gateway.js";
import { Gateway } from "../../src/gateway/gateway.js";
import { settingsText } from "../../src/guest/git-config.js";
import { routeSettings } from "../../src/guest/git-routes.js";
import { gate, scratchDir } from "./agents.js";
import { git } from "./git.js";
import { listen } from "./listen.js";

export const TOKEN = "made-up-git-canary-5d1c77";

const onlyBot = async (ref) => (ref.startsWith("refs/heads/bot/") ? undefined : "not a branch of the bot");

/** A gateway on a loopback port that is open for `url`, and a clone of `dir` whose git is set up as a computer's is. */
export async function gatewayTo(dir, url, { access, push, route, submodules = [], hostEnv, isProxied = true } = {}) {
  const port = await listen(createServer((socket) => gateway.accept(socket)));
  const gateway = new Gateway(port);
  const refusals = [];
  const ended = gate();
  const open = gateway.git.during(
    {
      access: { url, token: async () => TOKEN, refusalOfSubmodule: async () => undefined, ...access },
      submodules,
      hostEnv: { PATH: process.env.PATH, GIT_CONFIG_GLOBAL: "/dev/null", GIT_CONFIG_NOSYSTEM: "1", ...hostEnv },
      push: {
        refusal: onlyBot,
        beforeEffect: async () => {},
        beforeUpdates: async () => {},
        onRefused: (refusal) => refusals.push(refusal),
        ...push,
      },
    },
    () => ended.opened,
  );
  const end = () => {
    ended.open();
    return open;
  };
  onTestFinished(end);

  const home = scratchDir();
  const work = join(home, "work");
  git(home, ["clone", "-q", dir, work]);
  git(work, ["remote", "set-url", "origin", url]);
  const routes = [url, ...submodules].map((url) => ({ url, hasOwnWay: false, pushesItself: false, ...route }));
  const pin = url.startsWith("https:") ? await gateway.git.prepareTls() : undefined;
  const settings = routeSettings({ routes, pin }, port, isProxied ? {} : { no_proxy: "*" });
  const env = { PATH: process.env.PATH, HOME: home, GIT_CONFIG_NOSYSTEM: "1", GIT_TERMINAL_PROMPT: "0" };
  const identity = "[user]\nname = Agent\nemail = agent@example.com\n";
  writeFileSync(join(home, ".gitconfig"), identity + settingsText(settings, join(home, "included")));
  /** Resolves with all that the commands printed, and `failed` after it if one did. */
  const sh = (script) =>
    new Promise<string>((resolve) =>
      execFile("sh", ["-ec", `exec 2>&1; ${script}`], { cwd: work, env }, (error, output) =>
        resolve(`${output}${error ? "failed" : ""}`.trim()),
      ),
    );
  return { gateway, work, sh, refusals, end, address: `http://127.0.0.1:${port}${gatewayPathOf(url)}` };
}
