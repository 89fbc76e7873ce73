import { expect, onTestFinished, test, vi } from "vitest";
import { CREDENTIALS, SDK_ENV } from "../../../test/support/agentcore/aws.js";
import { RUNTIME_ARN, StandIn } from "../../../test/support/agentcore/service.js";
import { gate } from "../../../test/support/agents.js";
import { TransientError } from "../../core/errors.js";
import { AgentCoreSandbox } from "./index.js";
import { RateLimiter } from "./pacer.js";

Object.assign(process.env, SDK_ENV);

/** A service whose microVMs all give this answer. */
async function setUp(answer = '{"refused":"empty"}', options = {}) {
  const vm = { invoke: async () => Buffer.from(answer), stop: async () => {} };
  const service = await new StandIn(async () => vm).listen();
  onTestFinished(() => service.close());
  const access = { runtimeArn: RUNTIME_ARN, endpoint: service.url, credentials: { ...CREDENTIALS } };
  return { service, sandbox: new AgentCoreSandbox({ ...access, ...options }) };
}

const failure = (code, text) => ({ code, message: expect.stringContaining(text) });

test.each([
  [undefined, "runtimeArn: must be what `turnhold agentcore deploy` printed"],
  [{ runtimeArn: `${RUNTIME_ARN}/runtime-endpoint/DEFAULT` }, "runtimeArn"],
  [{ runtimeArn: RUNTIME_ARN, network: "none" }, "network"],
  [{ runtimeArn: RUNTIME_ARN, endpoint: "localhost:1" }, "endpoint: must be a URL"],
  [{ runtimeArn: RUNTIME_ARN, credentials: { accessKeyId: "a" } }, "credentials: needs"],
])("the options %j are refused at construction", (options, text) => {
  expect(() => new AgentCoreSandbox(options)).toThrow(expect.objectContaining(failure("invalid_settings", text)));
});

test.each([
  [400, 1, "turnhold agentcore deploy"],
  [402, 1, "Raise the quota"],
  [403, 1, "/runtime-endpoint/DEFAULT"],
  [404, 1, "Check runtimeArn"],
  [424, 3, "/aws/bedrock-agentcore/runtimes/turnhold-standin001-DEFAULT"],
  [500, 4, "Try again later"],
])("a service that answers %i is asked %i times, and the error has the remedy", async (status, tries, remedy) => {
  const { service, sandbox } = await setUp();
  service.fault = () => status;
  await expect(sandbox.provider.check()).rejects.toMatchObject(failure("sandbox_unavailable", remedy));
  expect(service.calls).toHaveLength(tries);
});

test("conflicts and throttling are waited out, and the microVM that a question started is stopped", async () => {
  const { service, sandbox } = await setUp();
  const faults = [409, 429, 409, "reset", undefined, 409, "reset"];
  service.fault = () => faults.shift();
  expect(await sandbox.find({ sessionId: "s1" })).toBeUndefined();
  expect(service.calls.map(({ op }) => op)).toEqual([...Array(5).fill("status"), ...Array(3).fill("stop")]);
  expect([service.boots, service.sessions.size]).toEqual([1, 0]);
});

test("throttling that outlasts a minute is an outage, which a probe finds at once, until a microVM starts", async () => {
  const { service, sandbox } = await setUp();
  const now = performance.now.bind(performance);
  let skipped = 0;
  const clock = vi.spyOn(performance, "now").mockImplementation(() => now() + skipped);
  onTestFinished(() => clock.mockRestore());
  service.fault = () => {
    skipped += 40_000;
    return 429;
  };
  const identity = { namespace: "n", agentId: "a", sessionId: "s1", generation: 0 };
  await expect(sandbox.provider.create(identity)).rejects.toBeInstanceOf(TransientError);
  expect(service.calls).toHaveLength(3);
  const { signal } = new AbortController();
  service.fault = () => 429;
  await expect(sandbox.provider.probe(signal)).rejects.toBeInstanceOf(TransientError);
  service.fault = () => undefined;
  await sandbox.provider.probe(signal);
  expect([service.boots, service.sessions.size]).toEqual([1, 0]);
});

test.each(['{"refused":"incompatible"}', '{"result":"Hello from another agent"}', "<html>"])(
  "a runtime that answers %s is told to be deployed again, and its session is stopped",
  async (answer) => {
    const { service, sandbox } = await setUp(answer);
    const refused = failure("guest_incompatible", "turnhold agentcore deploy");
    await expect(sandbox.provider.check()).rejects.toMatchObject(refused);
    await expect(sandbox.create({ sessionId: "s1" })).rejects.toMatchObject(refused);
    expect([service.boots, service.sessions.size]).toEqual([2, 0]);
  },
);

test("credentials may come from a function, and their absence has a remedy", async () => {
  await (await setUp(undefined, { credentials: async () => ({ ...CREDENTIALS }) })).sandbox.provider.check();
  const credentials = () => Promise.reject(Object.assign(new Error("none"), { name: "CredentialsProviderError" }));
  const { sandbox, service } = await setUp(undefined, { credentials });
  await expect(sandbox.provider.check()).rejects.toMatchObject(failure("sandbox_unavailable", "AWS_PROFILE"));
  expect(service.calls).toEqual([]);
});

test("sessions cannot be listed, and what is not a computer's id is never sent", async () => {
  const { sandbox, service } = await setUp();
  await expect(sandbox.list()).rejects.toMatchObject(failure("invalid_request", "cannot be listed"));
  await sandbox.destroy("somebody-elses-session-of-forty-characters");
  expect(service.calls).toEqual([]);
});

test("more calls can be open at once than the SDK's pool has sockets", async () => {
  const { sandbox, service } = await setUp();
  const all = gate();
  service.fault = () => all.opened;
  const finding = Array.from({ length: 55 }, (_, generation) => sandbox.destroy({ sessionId: "s1", generation }));
  await vi.waitFor(() => expect(service.open).toBe(55), { timeout: 60_000 });
  all.open();
  await Promise.all(finding);
});

test("calls keep to the rate, which halves once for each spell of throttling and then recovers", () => {
  const pacer = new RateLimiter(100);
  const inOneSecond = (now) => Array.from({ length: 200 }, () => pacer.reserve(now)).filter((ms) => ms <= 1000).length;
  expect(inOneSecond(0)).toBe(125);
  for (const now of [5000, 5001, 5002]) pacer.throttled(now);
  expect(inOneSecond(10_000)).toBe(62);
  for (let n = 0; n < 1000; n++) pacer.accepted();
  expect(inOneSecond(20_000)).toBe(125);
});
