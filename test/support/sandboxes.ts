import { describe, test } from "vitest";
import { DockerSandbox, type DockerSandboxOptions } from "../../src/sandbox/docker/index.js";
import type { SandboxOptions } from "../../src/sandbox/limits.js";
import { LocalSandbox, type LocalSandboxOptions } from "../../src/sandbox/local/index.js";
import { probeLocal } from "../../src/sandbox/local/probe.js";
import type { Sandbox } from "../../src/sandbox/sandbox.js";

const { TURNHOLD_TEST_DOCKER_HOST: host, TURNHOLD_TEST_IMAGE: image, TURNHOLD_TEST_NO_DOCKER, CI } = process.env;

// Only ever the engine that the test run started: never one that happens to be on the machine.
const noDocker = host && image ? undefined : TURNHOLD_TEST_NO_DOCKER || "no test engine was started; run: npm test";
const local = await probeLocal();
const noLocal = local.ok ? undefined : local.reason;

/** The test run's own engine, and the sandbox image on it. */
export function testEngine() {
  if (!host || !image) throw new Error(`Docker is unavailable: ${noDocker}`);
  return { host, image };
}

export const dockerSandbox = (options?: DockerSandboxOptions) => new DockerSandbox({ ...testEngine(), ...options });
export const localSandbox = (options?: LocalSandboxOptions) => new LocalSandbox(options);

function describeUnless(missing: string | undefined, name: string, suite: () => void) {
  if (!missing) describe(name, suite);
  else if (!CI) describe(`${name} (skipped: ${missing})`, () => test.skip("needs what is missing", () => {}));
  else {
    test(name, () => {
      throw new Error(`In CI every sandbox must be available: ${missing}`);
    });
  }
}

export const describeDocker = (name: string, suite: () => void) => describeUnless(noDocker, name, suite);
export const describeLocal = (name: string, suite: () => void) => describeUnless(noLocal, name, suite);

export function describeEachSandbox(
  name: string,
  suite: (makeSandbox: (options?: SandboxOptions) => Sandbox, kind: "docker" | "local") => void,
) {
  describeDocker(`${name} [docker]`, () => suite(dockerSandbox, "docker"));
  describeLocal(`${name} [local]`, () => suite(localSandbox, "local"));
}
