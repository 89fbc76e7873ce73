import { once } from "node:events";
import { serve } from "@hono/node-server";
import { expect, onTestFinished, test } from "vitest";
import { eventually, gate, harnessAgent, newDb, sandboxed } from "../../../test/support/agents.js";
import { echoAgent, JWT, signedIn } from "../../../test/support/http.js";
import { describeLocal, localSandbox } from "../../../test/support/sandboxes.js";
import { breakableLine, servedSession, shellOf } from "../../../test/support/shells.js";
import { connect, listening } from "../../../test/support/socket.js";
import { ALL_ONLY, onceOn } from "../../../test/support/tiers.js";
import { TurnholdClient } from "../../client/index.js";
import { AgentServer } from "../agent-server.js";

const PATH = "/sessions/s1/terminal";
const tokenOf = async (claims) =>
  (await signedIn({ sub: "ann", scopes: ["sessions:exec"], ...claims })).authorization.slice("Bearer ".length);
const errorOf = async ({ terminal }) => (await terminal.ended).error;

test("a terminal is refused without a sandbox or a session, and what was typed is reported", async () => {
  const db = newDb();
  const client = new TurnholdClient({ url: (await listening({ db, agents: [echoAgent({ db }).agent] })).url });
  await client.agent("fn").run({ message: "hi", session_id: "s1" });
  const shell = shellOf(client);
  shell.type("ls\n");
  expect(await errorOf(shell)).toMatchObject({ code: "invalid_request", message: expect.stringContaining("sandbox") });
  expect(shell.notices).toMatchObject([{ kind: "input_lost", bytes: 3 }]);
  expect(await errorOf(shellOf(client, "none"))).toMatchObject({ code: "session_not_found" });
});

test("a bad message gets an error, and a foreign origin no socket", async () => {
  const { url } = await listening();
  await expect(connect(url, { origin: "https://evil.example" }, PATH)).rejects.toThrow("403");
  const { socket, until } = await connect(url, {}, PATH);
  for (const [message, problem] of [
    [Buffer.from("ls"), "Send the action open first"],
    ['{"action": "dance"}', "action: must be authenticate, ping, open"],
    ['{"action": "open", "cols": 0, "rows": 24}', "cols"],
    ['{"action": "open", "cols": 80, "rows": 24, "terminal_id": "a b"}', "terminal_id: must be"],
    ['{"action": "open", "cols": 80, "rows": 24, "env": {}}', 'Unrecognized key: "env"'],
  ]) {
    socket.send(message);
    expect((await until("error")).error).toContain(problem);
  }
});

describeLocal("a session's terminal", () => {
  test("needs a token with sessions:exec, of the session's own user", async () => {
    const { url } = await servedSession({ server: { jwt: JWT }, userId: "ann" });
    const open = async (claims) => shellOf(new TurnholdClient({ url, token: claims && (await tokenOf(claims)) }));
    for (const [claims, code] of [
      [undefined, "unauthenticated"],
      [{ exp: 1 }, "unauthenticated"],
      [{ scopes: ["sessions:read", "sessions:write", "agents:run", "sessions:s2:exec"] }, "permission_denied"],
      [{ sub: "bob" }, "session_not_found"],
      [{ sub: "bob", scopes: ["agent_os:admin"] }, "permission_denied"],
    ]) {
      expect(await errorOf(await open(claims))).toMatchObject({ code });
    }
    expect(await (await open({ scopes: ["sessions:s1:exec"] })).ask("echo in")).toBe("in");

    const raw = await connect(url, {}, PATH);
    await raw.ask("authenticate", { token: await tokenOf({}) });
    await raw.ask("open", { cols: 80, rows: 24 });
    raw.send("authenticate", { token: await tokenOf({ scopes: ["sessions:read"] }) });
    expect([(await raw.until("error")).status, await raw.closed]).toEqual([403, 1008]);
  });

  test("outlasts its token, by connecting again with a fresh one", ALL_ONLY, async () => {
    const { url } = await servedSession({ server: { jwt: JWT }, userId: "ann" });
    let seconds = 3;
    const token = () => tokenOf({ exp: Math.ceil(Date.now() / 1000) + seconds });
    const shell = shellOf(new TurnholdClient({ url, token }));
    await shell.ask("X=kept");
    seconds = 600;
    await eventually(() => expect(shell.states).toEqual(["open", "reconnecting", "open"]));
    expect(await shell.ask("echo $X")).toBe("kept");
  });

  test("closes once the application's check refuses its user", ALL_ONLY, async () => {
    let isSignedIn = true;
    const authenticate = () => (isSignedIn ? { userId: "ann", scopes: ["sessions:exec"] } : undefined);
    const { url } = await servedSession({ server: { authenticate }, userId: "ann" });
    const shell = shellOf(new TurnholdClient({ url }));
    await shell.ask("true");
    isSignedIn = false;
    const typing = setInterval(() => shell.type(" "), 200);
    expect(await errorOf(shell).finally(() => clearInterval(typing))).toMatchObject({ code: "unauthenticated" });
  });

  test("shows nothing more to such a user who only watches", ALL_ONLY, async () => {
    let isSignedIn = true;
    const authenticate = () => (isSignedIn ? { userId: "ann", scopes: ["sessions:exec"] } : undefined);
    const { url } = await servedSession({ server: { authenticate }, userId: "ann" });
    const shell = shellOf(new TurnholdClient({ url }));
    shell.type("while sleep 0.2; do echo tick$((1)); done\n");
    await shell.shows("tick1");
    isSignedIn = false;
    expect(await errorOf(shell)).toMatchObject({ code: "unauthenticated" });
  });

  test("goes on after a broken connection, with no output missed or repeated", async () => {
    const { url, port } = await servedSession();
    const line = await breakableLine(port);
    const shell = shellOf(new TurnholdClient({ url: line.url }));
    await shell.ask("true");
    const witness = shellOf(new TurnholdClient({ url }), "s1", { terminalId: shell.terminal.id });
    line.break();
    await witness.ask("seq 100");
    await eventually(() => expect(shell.states).toContain("reconnecting"));
    shell.type("echo late$((1)); exit 5\n");
    line.mend();
    const exit = { reason: "exit", exitCode: 5 };
    expect(await Promise.all([shell, witness].map(({ terminal }) => terminal.ended))).toEqual([exit, exit]);
    expect([shell.screen.text, shell.notices]).toEqual([witness.screen.text, []]);
    expect(shell.screen.text).toContain("late1");
  });

  test("sends a client no more than it has room for, and Ctrl-C still ends a flood", async () => {
    const { client } = await servedSession();
    const [drawn, pending] = [gate(), { bytes: 0 }];
    const shell = shellOf(client, "s1", {
      onOutput(bytes) {
        shell.add(bytes);
        pending.bytes += bytes.length;
        return drawn.opened;
      },
    });
    shell.type("yes\n");
    await eventually(() => expect(pending.bytes).toBeGreaterThanOrEqual(256 * 1024));
    const other = shellOf(client);
    shell.type("\x03");
    await other.ask("while grep -qsx yes /proc/*/comm; do sleep 0.05; done");
    expect(pending.bytes).toBeLessThan(300 * 1024);
    drawn.open();
    expect(await shell.ask("echo back")).toBe("back");
  });

  test("has its changes committed as an edit", ALL_ONLY, async () => {
    const { client, agent } = await servedSession();
    await shellOf(client).ask("echo mine > note.txt");
    await eventually(async () => {
      const runs = await client.sessions.runs("s1");
      expect(runs.at(-1)).toMatchObject({ kind: "edit", status: "COMPLETED", changed_file_count: 1 });
    });
    expect((await agent.session("s1").checkpoints()).map(({ kind }) => kind)).toContain("edit");
  });

  test("keeps its job through a turn's savepoints, and is told of the turn once", async () => {
    const [reached, typed] = [gate(), gate()];
    const script = async ({ prompt, toolResults }) => {
      if (prompt !== "work") return undefined;
      if (toolResults.length === 2) await Promise.resolve(reached.open()).then(() => typed.opened);
      return toolResults.length < 3 ? { shell: `echo ${toolResults.length} > step` } : { text: "Done" };
    };
    const { client, turn } = await servedSession({ script });
    const shell = shellOf(client);
    shell.type("sh -c 'echo up$((1)); exec cat > typed.txt'\n");
    await shell.shows("up1");
    const running = turn("work");
    await reached.opened;
    await shellOf(client).isTold(/A turn is running/);
    shell.type("during\n");
    await shell.shows("during");
    typed.open();
    expect((await running).changedFiles.map(({ path }) => path)).toEqual(["step", "typed.txt"]);
    shell.type("after\n\x04");
    expect(await shell.ask("cat typed.txt")).toBe("during\nafter");
    expect(shell.screen.text).not.toContain("Stopped");
    await shell.isTold(/^A turn is running.*\nThe run .*$/);
  });

  test.for(["fails", "is cancelled"])(
    "ends with a turn that %s, whose draft has its changes",
    onceOn("cancelled"),
    async (how) => {
      const [reached, typed] = [gate(), gate()];
      const script = async ({ prompt, toolResults }) => {
        if (prompt !== "work") return undefined;
        if (toolResults.length === 0) return { shell: "touch by-agent" };
        reached.open();
        await typed.opened;
        return how === "fails" ? { status: 400 } : { hang: true };
      };
      const { client } = await servedSession({ script });
      const [shell, coder] = [shellOf(client), client.agent("coder")];
      await shell.ask("touch before");
      const run = await coder.submit({ message: "work", session_id: "s1" });
      await reached.opened;
      await shell.ask("touch during");
      typed.open();
      if (how !== "fails") await coder.cancel(run);
      expect((await errorOf(shell)).message).toContain(run.run_id);
      await coder.wait(run);
      expect((await client.files.changes(run)).entries.map(({ path }) => path)).toEqual(["by-agent", "during"]);
      expect(await errorOf(shellOf(client, "s1", { terminalId: shell.terminal.id }))).toMatchObject({
        code: "terminal_not_found",
        message: expect.stringContaining("draft"),
      });
      expect(await shellOf(client).ask("ls")).toBe("before");
    },
  );

  test("is thawed by a key, with its shell as it was", ALL_ONLY, async () => {
    const { client, db } = await servedSession({ awakeSeconds: 1 });
    const shell = shellOf(client);
    await shell.ask("X=kept");
    await eventually(async () => expect(await db.sql("SELECT awake FROM computers")).toEqual([{ awake: false }]));
    expect(await shell.ask("echo $X")).toBe("kept");
  });

  test("takes input while its computer is restored", ALL_ONLY, async () => {
    const { turn, db, model } = await sandboxed("claude", localSandbox());
    await turn("$ echo stored > a.txt");
    await db.close();
    const again = harnessAgent("claude", { model, db: newDb({ schema: db.schema }), sandbox: localSandbox() });
    const server = new AgentServer({ agents: [again], logger: false });
    onTestFinished(() => server.close());
    const raw = await connect((await server.listen({ port: 0 })).url, {}, PATH);
    const output = [];
    raw.socket.on("message", (bytes, isBinary) => isBinary && output.push(bytes));
    raw.send("open", { cols: 80, rows: 24 });
    raw.socket.send(Buffer.from("cat a.txt; exit\n"));
    await raw.closed;
    expect(String(Buffer.concat(output))).toContain("stored");
  });

  test("is reattached on a second replica, which an application mounts under a base path", async () => {
    const { client, db, model } = await servedSession();
    const first = shellOf(client);
    await first.ask("X=kept; echo ear$((1))ly");
    first.terminal.detach();
    const agent = harnessAgent("claude", { model, db: newDb({ schema: db.schema }), sandbox: localSandbox() });
    const second = new AgentServer({ agents: [agent], basePath: "/os", logger: false });
    const http = serve({ fetch: second.fetch, port: 0, hostname: "127.0.0.1" });
    http.on("upgrade", (request, socket, head) => second.upgrade(request, socket, head) || socket.destroy());
    onTestFinished(() => second.close().then(() => void http.close()));
    await once(http, "listening");
    const url = `http://127.0.0.1:${http.address().port}/os`;
    const back = shellOf(new TurnholdClient({ url, retrySeconds: 0 }), "s1", { terminalId: first.terminal.id });
    await back.shows("ear1ly");
    expect(await back.ask("echo $X")).toBe("kept");
    await second.close();
    expect((await errorOf(back)).message).toContain("shutting down");
  });
});
