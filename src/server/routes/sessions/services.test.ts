import { expect, onTestFinished, test } from "vitest";
import {
  collect,
  eventually,
  harnessAgent,
  KEY,
  sandboxed,
  scratchDir,
  startModel,
} from "../../../../test/support/agents.js";
import { signedIn, startApi } from "../../../../test/support/http.js";
import { startNode } from "../../../../test/support/processes.js";
import { describeLocal, localSandbox } from "../../../../test/support/sandboxes.js";
import { IDLE_SERVICE, logUntil, webService } from "../../../../test/support/services.js";
import { ALL_SCOPES, startReplica } from "../../../../test/support/stored.js";
import { ALL_ONLY } from "../../../../test/support/tiers.js";
import { TurnholdClient } from "../../../client/index.js";
import { AgentFactory } from "../../../compose/factory/factory.js";
import { AgentServer } from "../../agent-server.js";

const scopes = [...new Set([...ALL_SCOPES, "sessions:exec"])];
const SERVICES = "/sessions/s/services";

describeLocal("the routes of services", () => {
  const coder = async (options?) =>
    harnessAgent("claude", { model: await startModel(), sandbox: localSandbox(), ...options });

  test("answer once committed, and otherwise with the run's error", async () => {
    const { as } = await startReplica({ agents: [await coder()] });
    const { send } = await as("ada", { scopes });
    expect((await send("PUT", `${SERVICES}/web`, webService())).body.error_type).toBe("session_not_found");
    expect(await send("PUT", `${SERVICES}/web?agent_id=coder`, webService())).toMatchObject({
      status: 200,
      body: { kind: "service", status: "COMPLETED", user_id: "ada" },
    });
    await eventually(async () =>
      expect((await send("GET", SERVICES)).body.data).toEqual([
        { name: "web", ...webService(), declared_by: "session", state: "running", restarts: 0 },
      ]),
    );
    const log = await send("GET", `${SERVICES}/web/log`);
    expect([log.body, log.headers.get("content-type"), log.headers.get("x-content-type-options")]).toEqual([
      "serving hello\n",
      "text/plain; charset=utf-8",
      "nosniff",
    ]);

    const refused = [
      await send("PUT", `${SERVICES}/two`, webService()),
      await send("PUT", `${SERVICES}/Two`, IDLE_SERVICE),
      await send("PUT", `${SERVICES}/two`, { port: 1 }),
      await send("PUT", `${SERVICES}/two?agent_id=other`, IDLE_SERVICE),
      await send("DELETE", `${SERVICES}/two`),
      await send("GET", `${SERVICES}/two/log`),
    ];
    expect(refused.map(({ status }) => status)).toEqual([400, 400, 422, 404, 404, 404]);
    expect((await send("DELETE", `${SERVICES}/web`)).status).toBe(200);
    expect((await send("GET", SERVICES)).body.data).toEqual([]);
  });

  test("keep a session's services from other users, and a new session from who may not run its agent", async () => {
    const { as, admin } = await startReplica({ agents: [await coder()] });
    const [ada, bob, root] = [
      await as("ada", { scopes }),
      await as("bob", { scopes }),
      await as("root", { scopes: ["agent_os:admin"] }),
    ];
    await ada.send("PUT", `${SERVICES}/idle?agent_id=coder`, IDLE_SERVICE);
    const answers = [
      await bob.send("GET", SERVICES),
      await bob.send("GET", `${SERVICES}/idle/log`),
      await bob.send("PUT", `${SERVICES}/idle?agent_id=coder`, IDLE_SERVICE),
      await bob.send("DELETE", `${SERVICES}/idle`),
      await root.send("PUT", `${SERVICES}/idle`, IDLE_SERVICE),
      await (await as("bob", { scopes: ["sessions:exec"] })).send(
        "PUT",
        "/sessions/new/services/idle?agent_id=coder",
        IDLE_SERVICE,
      ),
      await admin.send("GET", SERVICES),
    ];
    expect(answers.map(({ status }) => status)).toEqual([404, 404, 404, 404, 403, 403, 200]);
  });

  test("refuse the session of an agent with no sandbox", async () => {
    const api = await startApi();
    await api.run("hello", { session_id: "s" });
    for (const answer of [await api.get(SERVICES), await api.call("PUT", `${SERVICES}/idle`, { json: IDLE_SERVICE })])
      expect(answer).toMatchObject({ status: 400, body: { detail: expect.stringContaining("sandbox") } });
  });

  test.for(["factory-built", "stored"])("work for a %s agent, with its own services", ALL_ONLY, async (kind) => {
    const [model, sandbox, services] = [await startModel(), localSandbox(), { idle: IDLE_SERVICE }];
    const factory = () => harnessAgent("claude", { model, sandbox, services });
    const claude = { harness: "claude", apiKey: KEY, baseUrl: model.anthropicUrl, services };
    const { as, api } = await startReplica(
      kind === "stored"
        ? { registry: { models: { claude }, sandboxes: { sandbox } } }
        : { agents: [new AgentFactory({ id: "coder", factory })] },
    );
    if (kind === "stored")
      await (await as("ada")).store("agent", "coder", { harness: "claude", model: "claude", sandbox: "sandbox" });
    const client = new TurnholdClient({ url: await api.listen(), headers: await signedIn({ sub: "ada", scopes }) });
    await client.services.set("s", "web", { ...webService(), agent_id: "coder" });
    await client.sessions.create({ session_id: "empty", agent_id: "coder" });
    expect((await client.services.list("empty")).data).toMatchObject([{ name: "idle", state: "asleep" }]);
    await client.services.remove("empty", "idle");

    const { data } = await client.services.list("s");
    expect(data.map(({ name, declared_by }) => [name, declared_by])).toEqual([
      ["idle", "agent"],
      ["web", "session"],
    ]);
    const log = client.services.log("s", "web", { follow: true });
    await logUntil(log, /serving hello/);
    await client.services.remove("s", "web");
    expect((await collect(log)).join("")).toContain("Stopped.");
  });

  test(
    "a followed log is answered before the service has written, and ends when the server closes",
    ALL_ONLY,
    async () => {
      const api = await startApi({ agents: [await coder()] });
      await api.call("PUT", `${SERVICES}/quiet?agent_id=coder`, { json: { command: "sleep 1000" } });
      const response = await fetch(`${await api.listen()}${SERVICES}/quiet/log?follow=true`);
      api.closing.abort();
      expect([response.status, await response.text()]).toEqual([200, ""]);
    },
  );

  test("followers that leave do not use up the computer's 64", ALL_ONLY, async () => {
    const api = await startApi({ agents: [await coder()] });
    const client = new TurnholdClient({ url: await api.listen() });
    await client.services.set("s", "idle", { ...IDLE_SERVICE, agent_id: "coder" });
    for (let round = 0; round < 80; round++) {
      const log = client.services.log("s", "idle", { follow: true });
      expect(await logUntil(log, /\n/)).toBe("idling\n");
      await log.return(undefined);
    }
  });

  test("turnhold services sets, lists, follows and removes through a server", async () => {
    const { agent } = await sandboxed("claude", localSandbox());
    const server = new AgentServer({ agents: [agent], logger: false });
    const { url } = await server.listen({ port: 0 });
    onTestFinished(() => server.close());
    const start = (...args) => startNode("dist/cli/main.js", ["services", ...args, "--url", url], {});

    const set = await start("set", "s", "web", webService().command, "--port", "8123").exited;
    expect(set).toMatchObject({ code: 0, stdout: "Set the service web.\n" });
    const following = start("log", "s", "web", "--follow");
    await following.printed(/serving hello/);
    expect((await start("s").exited).stdout).toMatch(/^NAME .*\nweb +running +8123 +0 +session +node -e/);
    following.child.kill("SIGINT");
    expect((await following.exited).code).toBe(0);
    expect((await start("remove", "s", "web").exited).stdout).toBe("Removed the service web.\n");
    expect(await start("remove", "s", "web").exited).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/^service_not_found/),
    });
  });

  test("turnhold services works with no server and no key", ALL_ONLY, async () => {
    const dataDir = scratchDir();
    const turnhold = (...args) =>
      startNode("dist/cli/main.js", ["services", ...args, "--data-dir", dataDir, "--sandbox", "local"], {}).exited;
    expect(await turnhold("set", "s", "idle", "sleep 1000")).toMatchObject({
      code: 0,
      stdout: "Set the service idle.\n",
    });
    expect(JSON.parse((await turnhold("s", "--json")).stdout)).toMatchObject([{ name: "idle", state: "asleep" }]);
    expect((await turnhold("log", "s", "idle")).stdout).toContain("no computer now");
    expect((await turnhold("remove", "s", "idle")).code).toBe(0);
  });
});
