import { afterAll, beforeAll, beforeEach, expect, onTestFinished, vi } from "vitest";
import { AgentCoreSandbox, type AgentCoreSandboxOptions } from "../../../src/sandbox/agentcore/index.js";
import { CREDENTIALS, SDK_ENV } from "./aws.js";
import { Containers } from "./containers.js";
import { RUNTIME_ARN, StandIn } from "./service.js";

const { env } = process;

/** Set to run the `[agentcore]` tests on real microVMs. */
export const REAL_RUNTIME = env.TURNHOLD_TEST_AGENTCORE_ARN;

/** Those of the suite that is running. `containers` is absent on a real account. */
export const agentCore = {} as { service: StandIn; containers: Containers };

export const agentCoreAccess = () => ({
  runtimeArn: RUNTIME_ARN,
  // Before a suite has begun there is no stand-in, and an endpoint left unset would be AWS's own.
  endpoint: agentCore.service?.url ?? "http://127.0.0.1:9",
  credentials: { ...CREDENTIALS },
});

/** Lists through the stand-in, so that tests can see what is left. Its provider, which the product uses, cannot. */
class ObservedSandbox extends AgentCoreSandbox {
  override list = (namespace = "default") => agentCore.service.inventory(namespace);
}

export const agentCoreSandbox = (options?: Partial<AgentCoreSandboxOptions>) =>
  new ObservedSandbox({ ...agentCoreAccess(), ...options });

/** Waits until a host has stopped polling, and no call is open. */
export function resting() {
  const { service } = agentCore;
  const last = () => service.calls.findLast(({ op }) => op === "poll" || op === "rest").op;
  return vi.waitFor(() => expect([last(), service.open]).toEqual(["rest", 0]), { timeout: 60_000, interval: 20 });
}

/** Gives the enclosing suite a stand-in. A test fails if it leaves a microVM behind, claimed or not. */
export function useStandIn(engine: () => { host: string; image: string }, real: string | undefined) {
  beforeAll(async () => {
    Object.assign(env, SDK_ENV);
    agentCore.containers = real ? undefined : await Containers.open(engine());
    const boot =
      agentCore.containers?.boot ??
      (await import("./real-account.js")).realAccount(
        real,
        env.TURNHOLD_TEST_AWS_CREDENTIALS,
        env.TURNHOLD_TEST_AGENTCORE_ENDPOINT,
      );
    agentCore.service = await new StandIn(boot).listen();
  });
  beforeEach(() => {
    const { service, containers } = agentCore;
    service.reset();
    containers?.reset();
    // Registered first, so it runs after the test's own.
    onTestFinished(async () => {
      const none = () => expect([...service.sessions.keys()]).toEqual([]);
      await vi.waitFor(none, { timeout: 20_000, interval: 20 }).finally(() => service.endAll());
    });
  });
  afterAll(async () => {
    await agentCore.service?.close();
    agentCore.containers?.close();
  });
}
