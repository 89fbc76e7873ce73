import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { newDatabaseUrl } from "./support/database.js";
import { startNode } from "./support/processes.js";
import { describeDocker, testEngine } from "./support/sandboxes.js";
import { onceOn } from "./support/tiers.js";

async function outputOf(file, env = {}) {
  const { code, stdout, stderr } = await startNode(`examples/${file}`, [], {
    DATABASE_URL: await newDatabaseUrl(),
    ...env,
  }).exited;
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  return stdout;
}

test("the queue example runs what is left of its session in order", async () => {
  expect(await outputOf("queue/main.mjs")).toBe(
    "two waits on one: true\na retry gives the same run: true\ntwo is CANCELLED\nrunning one\nrunning three\nTHREE\n",
  );
});

const PRINTED = {
  attachments: /^cold: Ventes d'été\.csv\ncold: juillet,30\n$/,
  cancel: /^cold: precious\ncancelled while EXECUTING\ncold: precious\n$/,
  checkpoints: /after the first turn: one\n.*-one\n\+two\n.*cold: the fork has one\n$/s,
  provider: /^frozen: true\nrestored: written by uid 1000\n$/,
  recovery: /^ERROR after 4 attempts: computer_lost\nkept\n.*This is turn 3\./,
  server: /^RunStarted\nToolCallStarted\nToolCallCompleted\nRunCompleted\nthe retry: once\n$/,
  unfinished: /^COMPLETED interrupted\nCANCELLED modified note\ncold: one two\n$/,
  warm: /^cold: .*\nwarm: .*\nretired: true\ncold: .*\nswept: 0\n$/,
};

describeDocker("the Docker example", () => {
  const scripts = readdirSync("examples/docker").filter((name) => name.endsWith(".mjs") && name !== "coder.mjs");
  test.for(scripts)("%s prints what it shows", onceOn("checkpoints"), async (script) => {
    const { host, image } = testEngine();
    expect(await outputOf(`docker/${script}`, { DOCKER_HOST: host, IMAGE: image })).toMatch(
      PRINTED[script.replace(".mjs", "")] ?? "a row of PRINTED",
    );
  });
});
