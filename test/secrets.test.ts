import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { expect, test } from "vitest";
import { ClaudeAgent } from "../src/index.js";
import { DockerSandbox } from "../src/sandbox/docker/index.js";
import { completed, HARNESSES, newDb, sandboxed } from "./support/agents.js";
import { zipOf } from "./support/archives.js";
import { mcpCall } from "./support/harness-rig.js";
import { startPackageSite } from "./support/package-site.js";
import { needsPrograms, needsSystemPrograms } from "./support/programs.js";
import { describeDocker, describeLocal, dockerSandbox, localSandbox } from "./support/sandboxes.js";
import { TOKEN, trustOnHost } from "./support/secret-proxy.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

needsPrograms("git", "curl", "openssl");

const EVENTS = { storeEvents: true, eventsToSkip: [] };
const BEARER = `Bearer ${TOKEN}`;
const MASKED = `Bearer ${"*".repeat(TOKEN.length)}`;
const WHEEL = "greet-1-py3-none-any.whl";

const prompt = (...commands) => commands.map((command) => `$ ${command}`).join("\n");
const outputsOf = (run) => run.tools.map(({ result }) => result.trim());
const eventsOf = (run, wanted) => run.events.filter(({ type }) => type === wanted);
const ruleFor = (url, more?) => ({ host: new URL(url).host, headers: () => ({ authorization: BEARER }), ...more });

const wheel = () =>
  zipOf(
    Object.entries({
      "greet.py": "print('hello')",
      "greet-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1",
      "greet-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any",
      "greet-1.dist-info/RECORD": "",
    }).map(([name, content]) => ({ name, content })),
  );

async function answerMcp(request, reply) {
  const mcp = new McpServer({ name: "api", version: "1" });
  mcp.registerTool("who-is", {}, () => ({ content: [{ type: "text", text: request.headers.authorization }] }));
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  await mcp.connect(transport);
  await transport.handleRequest(request, reply);
}

/** The package site, with a pip index, an MCP server and an echo. All of it wants `site.wanted`. */
async function privateSite() {
  const site = await startPackageSite((request, reply) => {
    const { url, headers } = request;
    site.paths.push(url);
    if (headers.authorization !== site.wanted) return reply.writeHead(401).end("who are you?");
    if (url === "/echo") return reply.setHeader("x-was", headers.authorization).end(headers.authorization);
    if (url === "/mcp") return answerMcp(request, reply);
    if (url === `/${WHEEL}`) return reply.end(wheel());
    if (url === "/simple/greet/")
      return reply.setHeader("content-type", "text/html").end(`<!DOCTYPE html><a href="/${WHEEL}">${WHEEL}</a>`);
  });
  trustOnHost(site.certificate);
  return Object.assign(site, { wanted: BEARER, paths: [] });
}

/** Searches the computer. The brackets keep the command itself, which the transcript has, from matching. */
const SEARCH = `grep -rlsa '${TOKEN.replace(/.$/, "[$&]")}' /workspace ~ /runtime /tmp /proc/[0-9]*/environ /proc/[0-9]*/cmdline; echo searched`;

/** Searches what has left it: every row, and all that the model was sent. */
async function expectNoCanary({ db, model }, ...runs) {
  const tables = await db.sql("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()");
  const rows = await Promise.all(tables.map(({ tablename }) => db.sql(`SELECT t::text FROM "${tablename}" t`)));
  const all = JSON.stringify([rows, runs, model.requests]);
  expect(tables.length).toBeGreaterThan(10);
  for (const form of [TOKEN, Buffer.from(TOKEN).toString("hex")]) expect(all.includes(form)).toBe(false);
}

describeLocal("with a secrets rule and no list, in the local sandbox", () => {
  needsSystemPrograms("pip3");

  test.for(HARNESSES)(
    "%s's npm, pip, git, curl, Python and Node reach a private server as they are, and the token is nowhere",
    onceOn("claude"),
    async (kind) => {
      const { secure } = await privateSite();
      const rig = await sandboxed(kind, localSandbox(), { ...EVENTS, secrets: [ruleFor(secure)] });
      const run = await rig.turn(
        prompt(
          `npm install greeting --registry ${secure} --fetch-retries 0 --no-audit --no-update-notifier --loglevel error > /dev/null; cat node_modules/greeting/hello`,
          `pip3 install -q --disable-pip-version-check --retries 0 -i ${secure}/simple greet; python3 -m greet`,
          `git clone -q ${secure}/repo; cat repo/hello`,
          `curl -sS -D - ${secure}/echo | tee echo | grep -o 'Bearer [^[:space:]]*'`,
          `python3 -c 'import urllib.request as u; print(len(u.urlopen("${secure}/big").read()))'`,
          `node -e 'fetch("${secure}/echo").then((r) => r.text()).then(console.log)'`,
          SEARCH,
        ),
      );
      expect(outputsOf(run)).toEqual([
        "hello",
        "hello",
        "hello",
        `${MASKED}\n${MASKED}`,
        "3000000",
        MASKED,
        "searched",
      ]);
      expect([eventsOf(run, "EgressRefused"), run.metadata.warnings ?? []]).toEqual([[], []]);
      await expectNoCanary(rig, run);
    },
  );

  test.for(HARNESSES)(
    "%s calls a remote MCP server, cold and warm, though its token expires in mid-turn",
    onceOn("codex"),
    async (kind) => {
      const site = await privateSite();
      const call = mcpCall(kind, "api", "who-is", {});
      const script = ({ toolResults }) => {
        site.wanted = `${BEARER}-${toolResults.length}`;
        return [call, call, { shell: SEARCH }][toolResults.length];
      };
      const rig = await sandboxed(kind, localSandbox(), {
        ...EVENTS,
        script,
        mcpServers: { api: { url: `${site.secure}/mcp` } },
        secrets: [ruleFor(site.secure, { paths: ["/mcp"], headers: () => ({ authorization: site.wanted }) })],
      });
      const runs = [await rig.turn("one"), await rig.turn("two")];
      const echo = expect.stringContaining(`${MASKED}**`);
      expect(runs.map(outputsOf)).toEqual(Array(2).fill([echo, echo, "searched"]));
      expect(runs[1].metadata.sandbox.resumed).toBe(true);
      await expectNoCanary(rig, ...runs);
    },
  );

  test("a rule for the set-up holds for it alone, and the model is told only of the others", async () => {
    const { secure, plain } = await privateSite();
    const secrets = [ruleFor(secure, { during: "setup" }), ruleFor(plain, { paths: ["/echo"], methods: ["GET"] })];
    const { turn, model } = await sandboxed("claude", localSandbox(), { secrets });
    const run = await turn(prompt(`curl -s ${secure}/echo; echo $?`, `curl -s ${plain}/echo`, `curl -s ${plain}/big`), {
      workspace: { setup: `curl -sS ${secure}/echo` },
    });
    expect(outputsOf(run)).toEqual([
      MASKED,
      "7",
      MASKED,
      expect.stringContaining("no secrets rule has this request's"),
    ]);
    const [told] = /reaches only these hosts.*?No permission/.exec(model.requests[0].raw);
    expect(told).toContain(
      `names: ${new URL(plain).host} (only GET at or below /echo: the proxy adds the credentials). No`,
    );
  });

  test("git is told why it cannot push, and the refusal is an event", ALL_ONLY, async () => {
    const { secure, paths } = await privateSite();
    const { turn } = await sandboxed("claude", localSandbox(), { ...EVENTS, secrets: [ruleFor(secure)] });
    const run = await turn(prompt(`git clone -q ${secure}/repo; git -C repo push origin HEAD:other 2>&1 | cat`));
    expect(outputsOf(run)[0]).toMatch(/remote: .*secrets rule, which cannot be used to push/);
    expect(eventsOf(run, "PushRefused")).toMatchObject([{ url: `${secure}/repo` }]);
    expect(paths.join()).not.toContain("receive-pack");
  });

  test.for(HARNESSES)(
    "a turn that %s plans gets no secret, and the one that carries it out does",
    ALL_ONLY,
    async (kind) => {
      const { secure, paths } = await privateSite();
      const calls = [{ shell: `curl -s --noproxy '' ${secure}/echo` }, undefined, mcpCall(kind, "api", "who-is", {})];
      const { run, agent, model } = await sandboxed(kind, localSandbox(), {
        script: () => calls.shift(),
        mcpServers: { api: { url: `${secure}/mcp` } },
        secrets: [ruleFor(secure)],
      });
      const { runId, pendingApprovals, status, error } = await run("Plan", { mode: "plan" });
      expect([status, error, paths]).toEqual(["PAUSED", undefined, []]);
      expect(model.requests[0].raw).toContain("The computer has no network:");
      const done = completed(await agent.continue(runId, [{ callId: pendingApprovals[0].id, approved: true }]));
      expect(outputsOf(done).at(-1)).toContain(MASKED);
    },
  );
});

describeLocal("with a secrets rule, the system's Java", () => {
  needsSystemPrograms("java", "mvn");

  test("trusts the proxy", ALL_ONLY, async () => {
    const { secure } = await privateSite();
    const { turn } = await sandboxed("claude", localSandbox(), { secrets: [ruleFor(secure)] });
    const mirror = `<id>m</id><mirrorOf>*</mirrorOf><url>${secure}</url>`;
    const settings = `<settings><mirrors><mirror>${mirror}</mirror></mirrors></settings>`;
    const run = await turn(`$ echo '${settings}' > s.xml; mvn -B -s s.xml example:plugin:1:goal | grep -m1 Downloaded`);
    expect(outputsOf(run)[0]).toContain(`Downloaded from m: ${secure}/example/plugin/1/plugin-1.pom`);
  });
});

describeDocker("with a secrets rule, in Docker", () => {
  test(
    "git gets the token in a cold and in a warm turn, and the sandbox's own authority is still trusted",
    ALL_ONLY,
    async () => {
      const [{ secure }, open] = [await privateSite(), await startPackageSite()];
      const env = { CA: open.certificate, GIT_SSL_CAINFO: "/tmp/own.pem" };
      const sandbox = dockerSandbox({ network: { allow: open.allow }, env });
      const { turn } = await sandboxed("codex", sandbox, { secrets: [ruleFor(secure)] });
      const cold = await turn(prompt(`git clone -q ${secure}/repo a; cat a/hello; echo "$CA" > /tmp/own.pem`));
      const warm = await turn(
        prompt(`git clone -q ${secure}/repo b; no_proxy= NO_PROXY= git clone -q ${open.secure}/repo c; cat [bc]/hello`),
      );
      expect([outputsOf(cold), outputsOf(warm), warm.metadata.sandbox.resumed]).toEqual([
        ["hello"],
        ["hello\nhello"],
        true,
      ]);
    },
  );
});

test("secrets are refused by name for a sandbox that has a network", () => {
  const sandbox = new DockerSandbox({ network: "isolated" });
  const make = () => new ClaudeAgent({ id: "coder", db: newDb(), sandbox, secrets: [ruleFor("https://example.com")] });
  expect(make).toThrow(/secrets are added by the proxy/);
});
