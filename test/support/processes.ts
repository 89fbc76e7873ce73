import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { packageDir } from "../../src/core/folders.js";
import { SDK_ENV } from "./agentcore/aws.js";
import { agentCoreAccess } from "./agentcore/index.js";
import { KEY, modelUrl, scratchDir } from "./agents.js";
import { databaseUrl } from "./database.js";
import { testEngine } from "./sandboxes.js";

/** A Node program of the package, in a process group of its own and an environment that holds only what is given. */
export function startNode(file, args, env = {}, cwd?) {
  const child = spawn(process.execPath, [join(packageDir(), file), ...args], {
    env: { PATH: process.env.PATH, HOME: scratchDir(), ...env },
    detached: true,
    cwd,
  });
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
      child.emit("output");
    });
  }
  const exited = once(child, "close").then(([code, signal]) => ({ code, signal, ...output }));
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  const printed = async (pattern) => {
    const early = exited.then(() =>
      Promise.reject(new Error(`It ended without ${pattern}: ${JSON.stringify(output)}`)),
    );
    early.catch(() => {});
    while (!pattern.test(output.stdout + output.stderr)) await Promise.race([once(child, "output"), early]);
  };
  return { child, output, exited, printed };
}

/** Runs one turn of session s1 in another process, as the agent that `sandboxed` makes. */
export function startUserScript(kind, provider, { db, model }, { queue, docker, ...plan }) {
  const full = {
    kind,
    docker: provider === "docker" && { ...testEngine(), ...docker },
    agentCore: provider === "agentcore" && agentCoreAccess(),
    db: { url: databaseUrl(), schema: db.schema, poolSize: 4, queue },
    agent: { id: "coder", apiKey: KEY, baseUrl: modelUrl(kind, model) },
    ...plan,
  };
  return startNode("test/support/user-script.mjs", [JSON.stringify(full)], SDK_ENV);
}
