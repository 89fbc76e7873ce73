import { expect, onTestFinished, test } from "vitest";
import { TurnholdClient } from "../src/client/index.js";
import { AgentFactory, AgentServer } from "../src/index.js";
import { eventually, harnessAgent, newDb, sandboxed, startModel } from "./support/agents.js";
import { JWT, signedIn, startApi } from "./support/http.js";
import { NAVIGATION, visit } from "./support/previews.js";
import { startNode } from "./support/processes.js";
import { describeEachSandbox, describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

const PROGRAM = `http.createServer((request, response) => response.end(request.headers.host + " " + fs.readFileSync("page.txt"))).listen(4100)`;
const WEB = { command: `node -e '${PROGRAM}'`, port: 4100 };
const PAGE = [{ path: "page.txt", content: "one" }];

async function serve(options) {
  const server = new AgentServer({ logger: false, ...options });
  onTestFinished(() => server.close());
  const { url, port } = await server.listen({ port: 0 });
  return { server, api: url, port, client: new TurnholdClient({ url }) };
}

async function withPage(sandbox, options = {}) {
  const rig = await sandboxed("claude", sandbox, { services: { web: WEB }, ...options });
  const session = rig.agent.session("s1");
  await session.upload(PAGE);
  return { ...rig, session };
}

describeEachSandbox("a preview", (makeSandbox) => {
  test("wakes a frozen computer, and restores a lost one", onceOn("local"), async () => {
    const { agent, session, computers } = await withPage(makeSandbox(), { awakeSeconds: 0 });
    await serve({ agents: [agent] });
    const { url } = await session.previewUrl("web");
    const pages = [(await visit(url)).text];
    await eventually(async () => expect(await computers()).toMatchObject([{ state: "paused" }]));
    pages.push((await visit(url)).text);
    await agent.coordinator.retireComputer("s1");
    pages.push((await visit(url)).text);
    expect(pages).toEqual(Array(3).fill("localhost:4100 one"));
  });
});

describeLocal("previews", () => {
  test("the client makes, renews and revokes one, which a replica that has no computer serves", async () => {
    const { agent, db, model, computers } = await withPage(localSandbox());
    const twin = harnessAgent("claude", {
      model,
      db: newDb({ schema: db.schema }),
      sandbox: localSandbox(),
      services: { web: WEB },
    });
    const { client, port } = await serve({ agents: [twin], basePath: "/api" });
    const before = await computers();
    const { url, preview_id, expires_at } = await client.previews.create("s1", { service: "web" });
    expect(url).toMatch(new RegExp(`^http://[0-9a-f]{40}\\.localhost:${port}/$`));
    expect((Date.parse(expires_at) - Date.now()) / 3_600_000).toBeCloseTo(1, 1);
    expect([(await visit(url)).text, await computers()]).toEqual(["localhost:4100 one", before]);
    expect(await client.previews.create("s1", { service: "web", renew: url })).toMatchObject({ url, preview_id });
    expect((await agent.session("s1").previewUrl("web", { renew: url })).url).toBe(url);
    await client.previews.revoke("s1", preview_id);
    expect((await visit(url)).status).toBe(404);
  });

  test("what cannot be previewed is refused with the remedy", async () => {
    const { session } = await withPage(localSandbox(), { services: { web: WEB, worker: { command: "sleep 1000" } } });
    await expect(session.previewUrl("wbe")).rejects.toMatchObject({
      code: "service_not_found",
      message: expect.stringContaining("web"),
    });
    await expect(session.previewUrl("worker")).rejects.toThrow("has no port");
    await expect(session.previewUrl("web", { expiresInSeconds: 1e9 })).rejects.toThrow("expiresInSeconds");
    await expect(session.previewUrl("web")).rejects.toThrow("none is running");
  });

  test("a service that keeps crashing ends the waiting page", ALL_ONLY, async () => {
    const { agent, session } = await withPage(localSandbox(), { services: { web: { command: "exit 3", port: 4100 } } });
    await serve({ agents: [agent] });
    const { url } = await session.previewUrl("web");
    const expected = { status: 502, text: expect.stringContaining("exit code 3") };
    await eventually(async () => expect(await visit(url, { headers: NAVIGATION })).toMatchObject(expected));
  });

  test("the session of a factory's agent has them too", ALL_ONLY, async () => {
    const [db, model, sandbox] = [newDb(), await startModel(), localSandbox()];
    const build = () => harnessAgent("claude", { model, db, sandbox, services: { web: WEB }, warmComputerSeconds: 0 });
    const { client } = await serve({ db, agents: [new AgentFactory({ id: "coder", factory: build })] });
    await client.agent("coder").run({ message: "$ printf made > page.txt", session_id: "s1" });
    expect((await visit((await client.previews.create("s1", { service: "web" })).url)).text).toBe(
      "localhost:4100 made",
    );
  });

  test("the CLI prints the URL of the only service, and revokes it", ALL_ONLY, async () => {
    const { api } = await serve({ agents: [(await withPage(localSandbox())).agent] });
    const preview = async (...more) =>
      (await startNode("dist/cli/main.js", ["preview", "s1", "--url", api, ...more]).exited).stdout;
    const url = (await preview()).trim();
    const statuses = [(await visit(url)).status];
    await preview("--revoke");
    expect([...statuses, (await visit(url)).status]).toEqual([200, 404]);
  });
});

test("another user's session has no previews to make or revoke, and one with no sandbox is refused", async () => {
  const api = await startApi({ jwt: JWT });
  const [ada, bob] = await Promise.all(
    ["ada", "bob"].map((sub) => signedIn({ sub, scopes: ["agents:run", "sessions:write"] })),
  );
  await api.run("hi", { session_id: "s1" }, ada);
  const call = (method, headers) => api.call(method, "/sessions/s1/previews", { json: { service: "web" }, headers });
  expect([(await call("POST", bob)).status, (await call("DELETE", bob)).status]).toEqual([404, 404]);
  expect(await call("POST", ada)).toMatchObject({ status: 400, body: { detail: expect.stringContaining("sandbox") } });
});
