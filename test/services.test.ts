import { expect, test } from "vitest";
import { ClaudeAgent } from "../src/index.js";
import { collect, completed, eventually, sandboxed, untilAborted } from "./support/agents.js";
import { newRepository } from "./support/git.js";
import { describeEachSandbox, describeLocal, localSandbox } from "./support/sandboxes.js";
import { fetchLine, IDLE_SERVICE, logUntil, namesIn, untilState, webService } from "./support/services.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const SHORT_LIVED = { awakeSeconds: 0, warmComputerSeconds: 0 };

async function started(options?, sandbox = localSandbox()) {
  const all = await sandboxed("claude", sandbox, options);
  const session = all.agent.session("s1");
  return { ...all, session, services: session.services };
}

describeEachSandbox("a session's service", (makeSandbox) => {
  test("begins the session, and is started again in a new computer", onceOn("local"), async () => {
    const { services, turn, computers } = await started(SHORT_LIVED, makeSandbox());
    expect(await services.set("web", webService())).toMatchObject({ kind: "service", status: "COMPLETED" });
    await eventually(async () => expect(await computers()).toEqual([]));
    const run = await turn(fetchLine());
    expect([run.metadata.sandbox.resumed, run.content]).toEqual([false, expect.stringContaining("got hello")]);
  });
});

describeLocal("services", () => {
  test("of a computer that does not answer are in no known state", ALL_ONLY, async () => {
    const { db, services } = await started();
    await services.set("web", webService());
    (await db.runtime()).maintenance.access.attach = (_session, _call, { signal }) => untilAborted(signal);
    expect(await services.list()).toMatchObject([{ name: "web", state: "unknown" }]);
  });

  test("are listed with their state, and with who declared them", async () => {
    const { session, services } = await started({ services: { web: webService() } });
    await services.set("bad", { command: "exit 7" });
    await untilState(session, "web", "running");
    const crashed = { state: "restarting", restarts: expect.any(Number), exitCode: 7 };
    await eventually(async () =>
      expect(await services.list()).toEqual([
        { name: "bad", command: "exit 7", declaredBy: "session", ...crashed },
        { name: "web", ...webService(), declaredBy: "agent", state: "running", restarts: 0 },
      ]),
    );
  });

  test("a fork and a rewind have the declarations of their checkpoint", async () => {
    const { session, services } = await started();
    const first = await services.set("one", IDLE_SERVICE);
    await services.set("two", IDLE_SERVICE);
    await session.upload([{ path: "a.txt", content: "a" }]);
    await services.remove("one");
    const forks = [await session.fork({ at: first.runId }), await session.fork()];
    expect(await Promise.all(forks.map(namesIn))).toEqual([["one"], ["two"]]);
    completed(await session.rewind(first.runId));
    expect(await namesIn(session)).toEqual(["one"]);
  });

  test("setting the same definition again restarts it, and a follower reads on", async () => {
    const { services } = await started();
    await services.set("idle", IDLE_SERVICE);
    const log = services.log("idle", { follow: true });
    await logUntil(log, /idling/);
    await services.set("idle", IDLE_SERVICE);
    expect(await logUntil(log, /idling/)).toContain("Stopped.");
    await services.remove("idle");
    expect((await collect(log)).join("")).toContain("Stopped.");
  });

  test("a change that is refused leaves the computer and its services alone", async () => {
    const { session, services } = await started();
    await services.set("web", webService());
    await expect(services.set("two", webService())).rejects.toThrow('"web" and "two" cannot both have port 8123');
    await expect(services.remove("constructor")).rejects.toMatchObject({ code: "service_not_found" });
    await untilState(session, "web", "running");
    expect((await services.remove("web")).metadata.sandbox.resumed).toBe(true);
  });

  test("one of the agent's is turned off for one session, and can be set again", ALL_ONLY, async () => {
    const { agent, session, services } = await started({ services: { idle: IDLE_SERVICE } });
    await Promise.all([session, agent.session("s2")].map((each) => each.upload([{ path: "a", content: "" }])));
    await services.remove("idle");
    expect([await namesIn(session), await namesIn(agent.session("s2"))]).toEqual([[], ["idle"]]);
    await expect(services.remove("idle")).rejects.toMatchObject({ code: "service_not_found" });
    await services.set("idle", IDLE_SERVICE);
    expect(await services.list()).toMatchObject([{ name: "idle", declaredBy: "session" }]);
  });

  test("there can be 16", ALL_ONLY, async () => {
    const full = Object.fromEntries(Array.from({ length: 16 }, (_, at) => [`s${at}`, IDLE_SERVICE]));
    const { services } = await started({ services: full });
    await expect(services.set("more", IDLE_SERVICE)).rejects.toThrow("up to 16 services");
    await services.set("s3", { command: "sleep 999" });
  });

  test("with no computer they are asleep, and the log says that it has gone", ALL_ONLY, async () => {
    const { services, computers } = await started(SHORT_LIVED);
    await services.set("idle", IDLE_SERVICE);
    await eventually(async () => expect(await computers()).toEqual([]));
    expect(await services.list()).toMatchObject([{ name: "idle", state: "asleep" }]);
    expect(await collect(services.log("idle"))).toEqual([expect.stringMatching(/^\[turnhold] .* no computer now/)]);
    await expect(collect(services.log("other"))).rejects.toMatchObject({ code: "service_not_found" });
  });

  test("a list leaves a frozen computer asleep, and a log wakes it", ALL_ONLY, async () => {
    const { session, services } = await started({ awakeSeconds: 1 });
    await services.set("idle", IDLE_SERVICE);
    await untilState(session, "idle", "asleep");
    expect((await collect(services.log("idle"))).join("")).toBe("idling\n");
  });

  test("a follower is told when the computer goes", ALL_ONLY, async () => {
    const { services, run } = await started({ script: () => ({ status: 400 }) });
    await services.set("idle", IDLE_SERVICE);
    const log = services.log("idle", { follow: true });
    await logUntil(log, /idling/);
    expect((await run("fail")).status).toBe("ERROR");
    expect((await collect(log)).at(-1)).toMatch(/^\[turnhold] .*computer.*\n$/);
  });

  test("a signal ends a followed log", ALL_ONLY, async () => {
    const { services } = await started();
    await services.set("idle", IDLE_SERVICE);
    const stop = new AbortController();
    const reason = new Error("Enough.");
    await expect(
      collect(services.log("idle", { follow: true, signal: stop.signal }), () => stop.abort(reason)),
    ).rejects.toBe(reason);
  });

  test("the agent's start after the set-up, and not in an environment's build", ALL_ONLY, async () => {
    const mark = { command: "cat ready >> starts; sleep 1000" };
    const { turn } = await started({ services: { mark } });
    const workspace = {
      repository: `file://${newRepository({ a: "" })}`,
      setup: "sleep 0.3; echo ok > ready",
      cache: true,
    };
    const { content } = await turn("$ until [ -s starts ]; do sleep 0.05; done; cat starts", { workspace });
    expect(content).toMatch(/command:\nok$/);
  });

  test.for([
    ["Web", IDLE_SERVICE, "The service's name: must be a small letter"],
    ["web", { command: " " }, "command: must not be empty"],
    ["web", { command: "x", port: 0 }, "port"],
    ["web", { command: "x", cwd: "app" }, "cwd"],
  ])("%s as %j is refused by the library and as an option", async ([name, service, problem]) => {
    const options = { id: "coder", sandbox: localSandbox() };
    await expect(new ClaudeAgent(options).session("s1").services.set(name, service)).rejects.toThrow(problem);
    expect(() => new ClaudeAgent({ ...options, services: { [name]: service } })).toThrow(
      /services\.[wW]eb.*(must|port|cwd)/,
    );
  });
});

test("the option needs a sandbox", () => {
  expect(() => new ClaudeAgent({ services: { idle: IDLE_SERVICE } })).toThrow(
    "services: has no effect without a sandbox",
  );
});
