import { createServer } from "node:http";
import { describe, expect, test } from "vitest";
import { gate } from "../../test/support/agents.js";
import { harnessRig, hostCall, httpMcpServer, KINDS, mcpCall, mcpServers } from "../../test/support/harness-rig.js";
import { listen } from "../../test/support/listen.js";

const spec = (name) => ({
  name,
  description: `Describes ${name}`,
  inputSchema: { type: "object", properties: { title: { type: "string", description: "Above the plot" } } },
});

describe.each(KINDS)("%s", (kind) => {
  test("host tools run side by side under their own names and ids, warm, cold and after the list changes", async () => {
    const script = ({ prompt, toolResults }) =>
      toolResults.length > 0
        ? { text: toolResults.join("|") }
        : { parallel: prompt.split(" ").map((name, n) => hostCall(kind, name, { title: `é${n}` })) };
    // The strictest modes, in which nothing else may run.
    const settings = kind === "claude" ? { permissionMode: "plan" } : { approvalMode: "deny_all" };
    const rig = await harnessRig(kind, { script, settings });
    const calls = [];
    const both = gate();
    const callTool = async (call) => {
      expect(rig.eventsOf("toolStarted")).toContainEqual({ type: "toolStarted", ...call });
      if (calls.push(call) === 2) both.open();
      await both.opened;
      return { result: `${call.name} ${call.args.title}`, isError: call.name === "fail-now" };
    };
    const hostTools = [spec("create_chart"), spec("fail-now")];

    const { content } = await rig.turn("create_chart fail-now", { hostTools, callTool });
    expect(content).toContain("create_chart é0");
    expect(content).toContain("fail-now é1");
    expect(rig.requests[0].raw).toMatch(/Describes create_chart.*Above the plot/);
    const outcomes = calls.map(({ id }) => rig.eventsOf("toolCompleted").find((event) => event.id === id));
    expect(outcomes.sort((a, b) => a.isError - b.isError)).toMatchObject([
      { result: "create_chart é0", isError: false },
      { result: "fail-now é1", isError: true },
    ]);
    expect(rig.events.filter((event) => event.id)).toHaveLength(4);

    const { pid } = rig.harness;
    expect((await rig.turn("create_chart", { hostTools, callTool })).content).toContain("create_chart é0");
    expect(rig.harness.pid).toBe(pid);

    await rig.moveTranscript();
    expect((await rig.turn("added", { hostTools: [spec("added")], callTool })).content).toContain("added é0");
    expect(rig.requests[0].raw).toContain("Describes added");

    const broken = new Error("The host has gone.");
    const failing = rig.turn("create_chart", { hostTools, callTool: () => Promise.reject(broken) });
    await expect(failing).rejects.toBe(broken);
    expect(rig.requests).toHaveLength(1);
    expect(rig.eventsOf("toolCompleted")).toMatchObject([{ isError: true }]);
  });

  test("stdio and HTTP MCP servers answer in a cold turn and a warm one", async () => {
    const calls = [mcpCall(kind, "loud", "shout", { text: "hey" }), mcpCall(kind, "my-api", "who-is", {})];
    const servers = { ...mcpServers, "my-api": await httpMcpServer() };
    const rig = await harnessRig(kind, {
      settings: { mcpServers: servers },
      script: ({ toolResults }) => calls[toolResults.length],
    });
    const pids = [];
    for (const prompt of ["cold", "warm"]) {
      await rig.turn(prompt);
      pids.push(rig.harness.pid);
      expect(rig.events.filter((event) => event.id)).toMatchObject([
        { name: "mcp__loud__shout" },
        { result: "HEY!" },
        { name: "mcp__my-api__who-is" },
        { result: "tenant t1" },
      ]);
    }
    expect(pids[1]).toBe(pids[0]);
    const taken = rig.turn("hi", { settings: { mcpServers: { turnhold: mcpServers.loud } } });
    await expect(taken).rejects.toMatchObject({ code: "invalid_settings" });
  });

  test("commands see a proxy's variables, and the harness's own calls go round it", async () => {
    const proxied = [];
    const proxy = createServer((request, response) => {
      proxied.push(request.url);
      response.writeHead(403).end();
    });
    const url = `http://127.0.0.1:${await listen(proxy)}`;
    const env = {
      HTTP_PROXY: url,
      HTTPS_PROXY: url,
      http_proxy: url,
      https_proxy: url,
      NO_PROXY: "127.0.0.1,localhost",
    };
    const rig = await harnessRig(kind, { env });
    for (const request of [{}, { decide: () => ({ type: "allow" }) }]) {
      const { content } = await rig.turn(`$ printenv ${Object.keys(env).join(" ")}`, request);
      expect(content).toContain(Object.values(env).join("\n"));
    }
    expect(rig.requests[0].raw).toContain("/workspace/outputs are handed to the user");
    expect(proxied).toEqual([]);
  });
});
