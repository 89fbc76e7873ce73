import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { attachToComputer, saveEdits } from "../src/agents/attach.js";
import { runnerOf } from "../src/agents/component.js";
import { completed, eventually, HARNESSES, harnessAgent, KEY, sandboxed, startModel } from "./support/agents.js";
import { git, newRepository, serveRepository } from "./support/git.js";
import { sessionOnRepository } from "./support/git-runs.js";
import { listen } from "./support/listen.js";
import { startPackageSite } from "./support/package-site.js";
import { needsPrograms } from "./support/programs.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { TOKEN, trustOnHost } from "./support/secret-proxy.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

needsPrograms("git", "curl", "openssl");

/** A service that runs the shell line that it is sent, and answers with its output. */
const SHELL = {
  port: 8100,
  command: `node -e 'require("net").createServer((c) => c.once("data", (line) =>
    require("child_process").exec(String(line), (_, out, err) => c.end(out + err)))).listen(8100, "127.0.0.1")'`,
};

/** The two ways in which a line runs outside a turn. */
function outside({ agent, db }) {
  const exec = async (line) => {
    const { stdout, stderr } = completed(await agent.session("s1").exec(line)).exec;
    return (stdout + stderr).trim();
  };
  async function betweenRuns(line) {
    const call = { type: "connect", service: "shell", waitMs: 30_000 };
    const [{ userId }] = await db.sql('SELECT user_id AS "userId" FROM sessions');
    const session = { sessionId: "s1", userId: userId ?? undefined, runner: () => runnerOf(agent) };
    const stream = await attachToComputer(db, session, call, { wake: "restore", signal: AbortSignal.timeout(60_000) });
    stream.write(line);
    return (await text(stream)).trim();
  }
  return { exec, betweenRuns, both: async (line) => [await exec(line), await betweenRuns(line)] };
}

async function rig(options = {}, { kind = "claude", network = undefined } = {}) {
  const made = await sandboxed(kind, localSandbox({ network }), { services: { shell: SHELL }, ...options });
  return { ...made, ...outside(made) };
}

const twice = (value) => [value, value];
const ASKS = {
  claude: `curl -s $ANTHROPIC_BASE_URL/v1/messages -H "x-api-key: $ANTHROPIC_API_KEY" -H 'anthropic-version: 2023-06-01' --json '{"model":"m","max_tokens":2000,"messages":[{"role":"user","content":"marco"}]}'`,
  codex: `curl -s $OPENAI_BASE_URL/responses -H "authorization: Bearer $OPENAI_API_KEY" --json '{"model":"m","stream":true,"input":[{"role":"user","content":"marco"}]}'`,
};

async function privateSite() {
  const site = await startPackageSite((request, reply) =>
    reply.end(request.headers.authorization === `Bearer ${TOKEN}` ? "known" : "stranger"),
  );
  trustOnHost(site.certificate);
  const contexts = [];
  const headers = (context) => {
    contexts.push(context);
    return { authorization: `Bearer ${TOKEN}` };
  };
  return { ...site, contexts, secrets: [{ host: new URL(site.secure).host, headers }] };
}

describeLocal("outside a turn", () => {
  test("the egress list holds, but a turn's model and secrets are out of reach", async () => {
    const { plain, secure, allow, secrets } = await privateSite();
    const { turn, both, betweenRuns, model } = await rig({ secrets }, { network: { allow: allow.slice(0, 1) } });
    const inTurn = await turn(`$ echo $ANTHROPIC_BASE_URL > url; curl -sS ${secure}`);
    const asked = model.requests.length;
    expect(inTurn.tools[0].result).toBe("known");
    expect(await both(`curl -sS ${plain}`)).toEqual(twice("stranger"));
    expect(await both(`curl -s ${secure} || echo unreachable`)).toEqual(twice("unreachable"));
    expect(await betweenRuns("env | grep -c ANTHROPIC")).toBe("0");
    const ask = (path) => both(`ANTHROPIC_BASE_URL=$(cat url)${path}; ${ASKS.claude}`);
    expect(await ask("")).toEqual(twice(expect.stringContaining("no turn is running")));
    expect(await ask("/turnhold/model")).toEqual(twice(expect.stringContaining("outsideTurns")));
    expect(model.requests).toHaveLength(asked);
  });

  test("secrets apply if the operator says so, for a service that is older than any turn", async () => {
    const { secure, secrets, contexts } = await privateSite();
    const { agent, both } = await rig({ secrets, outsideTurns: { secrets: true } });
    completed(await agent.session("s1", { userId: "ada" }).exec("true"));
    expect(await both(`curl -sS ${secure}`)).toEqual(twice("known"));
    expect(contexts).toMatchObject(twice({ sessionId: "s1", userId: "ada", agentId: "coder" }));
  });

  test.for(HARNESSES)("the model of %s answers if the operator says so", onceOn("claude"), async (kind) => {
    const { agent, betweenRuns, model } = await rig({ outsideTurns: { relay: true } }, { kind });
    const { exec, usage } = completed(await agent.session("s1").exec(ASKS[kind]));
    expect([exec.stdout, await betweenRuns(ASKS[kind])]).toEqual(twice(expect.stringContaining("marco")));
    expect(usage.outputTokens).toBe(model.requests[0].usage.outputTokens);
    expect(JSON.stringify(model.requests[1].headers)).toContain(KEY);
    expect(await betweenRuns("env")).not.toContain(KEY);
  });

  test("maxTokens bounds the model from one run to the next, whatever edits come between", ALL_ONLY, async () => {
    const { agent, exec, betweenRuns, db } = await rig({ outsideTurns: { relay: true }, maxTokens: 500 });
    await exec("true");
    await betweenRuns(`touch edited; for n in $(seq 40); do ${ASKS.claude}; done`);
    await saveEdits(db, "s1");
    expect((await agent.session("s1").checkpoints()).at(-1).kind).toBe("edit");
    expect(await betweenRuns(ASKS.claude)).toContain("maxTokens of 500");
    await exec("true");
    expect(await betweenRuns(ASKS.claude)).toContain("marco");
  });

  test("a service's connection to a listed host outlasts turns and commands, but not a plan", ALL_ONLY, async () => {
    const server = createServer((_, reply) => reply.write("begun\n"));
    const host = `127.0.0.2:${await listen(server, "127.0.0.2")}`;
    const { exec, betweenRuns, turn, run } = await rig({}, { network: { allow: [host] } });
    await exec("true");
    const requested = once(server, "request");
    await betweenRuns(`curl -sN ${host} > /tmp/got 2>&1 &`);
    const [, reply] = await requested;
    await turn("$ true");
    await exec("true");
    reply.write("still\n");
    await eventually(async () => expect(await betweenRuns("cat /tmp/got")).toBe("begun\nstill"));
    const closed = once(reply, "close");
    const planned = await run(`$ echo "curl -s ${host}" | node -e 'process.stdin.pipe(require("net").connect(8100))'`, {
      mode: "plan",
    });
    await closed;
    expect(planned.status).toBe("PAUSED");
  });

  test("the model is told of a service's edits, and of a person's services", ALL_ONLY, async () => {
    const { agent, betweenRuns, turn, model } = await rig();
    await turn("$ true");
    await betweenRuns("echo x > by-hand");
    await agent.session("s1").services.set("idle", { command: "sleep 600" });
    await betweenRuns("echo x > just-now");
    await turn("$ true");
    expect(JSON.stringify(model.requests.at(-1).body)).toMatch(
      /added: \\"by-hand\\".{0,20}added: \\"just-now\\".{0,50}declared the service \\"idle\\"/,
    );
  });
});

describeLocal("git outside a turn", () => {
  const FETCH = "git fetch -q 2>&1 && echo fetched";
  const push = (branch) => `git push -q origin HEAD:${branch} 2>&1 && echo pushed`;

  async function onRepository(outsideTurns) {
    const workspaces = { allowPush: (_, ref) => ref.startsWith("refs/heads/bot/") };
    const made = await sessionOnRepository({ services: { shell: SHELL }, workspaces, outsideTurns });
    await made.start();
    return { ...made, ...outside(made) };
  }

  test("has no token", ALL_ONLY, async () => {
    const { both, requests } = await onRepository({});
    const before = requests.length;
    expect(await both(FETCH)).toEqual(twice(expect.stringContaining("outsideTurns")));
    expect(requests).toHaveLength(before);
  });

  test("fetches with secrets, but does not push", ALL_ONLY, async () => {
    const { both } = await onRepository({ secrets: true });
    expect(await both(FETCH)).toEqual(twice("fetched"));
    expect(await both(push("bot/a"))).toEqual(twice(expect.stringContaining("no push outside a turn")));
  });

  test("pushes with push, to what the rule allows", async () => {
    const { exec, betweenRuns, both, dir } = await onRepository({ push: true });
    expect([await exec(push("bot/a")), await betweenRuns(push("bot/b"))]).toEqual(twice("pushed"));
    expect(await both(push("other"))).toEqual(twice(expect.stringContaining("does not allow this ref")));
    expect(git(dir, ["branch", "--format=%(refname:short)"])).toBe("bot/a\nbot/b\ntrunk");
  });

  test("a service cannot use the way that a sync has", ALL_ONLY, async () => {
    const { betweenRuns, session, requests } = await onRepository({});
    await betweenRuns("(while :; do git ls-remote origin; echo $? >> /tmp/codes; done) > /dev/null 2>&1 &");
    await betweenRuns("until [ -s /tmp/codes ]; do sleep 0.01; done");
    const before = requests.length;
    completed(await session.sync());
    expect(requests.length).toBeGreaterThan(before);
    expect(await betweenRuns("sort -u /tmp/codes")).toBe("128");
  });

  test("fetches from a listed host as anybody could", ALL_ONLY, async () => {
    const tokens = [];
    const intercept = ({ headers }) => void tokens.push(headers.authorization);
    const { url } = await serveRepository(newRepository({ a: "1" }), undefined, { host: "127.0.0.2", intercept });
    const network = { allow: [new URL(url).host] };
    const { turn, both } = await rig({ workspaces: { gitToken: () => "made-up" } }, { network });
    await turn("$ true", { workspace: { repository: url } });
    tokens.length = 0;
    expect(await both(FETCH)).toEqual(twice("fetched"));
    expect(new Set(tokens)).toEqual(new Set([undefined]));
  });

  test("outsideTurns.push is refused without a rule", async () => {
    const options = { model: await startModel(), sandbox: localSandbox(), outsideTurns: { push: true } };
    expect(() => harnessAgent("claude", options)).toThrow("workspaces.allowPush");
  });
});
