import { createServer } from "node:http";
import { expect, test } from "vitest";
import { eventually, HARNESSES, sandboxed } from "./support/agents.js";
import { listen } from "./support/listen.js";
import { startPackageSite } from "./support/package-site.js";
import { needsPrograms } from "./support/programs.js";
import { describeDocker, describeLocal, dockerSandbox, localSandbox } from "./support/sandboxes.js";
import { savedCalls } from "./support/steps.js";
import { ALL_ONLY, onceOn } from "./support/tiers.js";

needsPrograms("git", "curl", "openssl");

const EVENTS = { storeEvents: true, eventsToSkip: [] };
const TRUST = 'echo "$CA" > /tmp/ca; export no_proxy= NO_PROXY= GIT_SSL_CAINFO=/tmp/ca';

const prompt = (...commands) => commands.map((command) => `$ ${command}`).join("\n");
const outputsOf = (run) => run.tools.map(({ result }) => result.trim());
const refusalsOf = (run) => run.events.filter(({ type }) => type === "EgressRefused");

/** A server that counts who reaches it. */
async function bystander(host) {
  const seen = { connections: 0 };
  const server = createServer((_, reply) => reply.end("reached")).on("connection", () => seen.connections++);
  return Object.assign(seen, { port: await listen(server, host) });
}

describeLocal("with an egress list, in the local sandbox", () => {
  test.for(HARNESSES)(
    "%s's npm, git and curl reach what is listed, over HTTP and HTTPS",
    onceOn("codex"),
    async (kind) => {
      const { plain, secure, allow, certificate } = await startPackageSite();
      const { turn } = await sandboxed(kind, localSandbox({ network: { allow }, env: { CA: certificate } }), EVENTS);
      // Codex shows nothing of a command that outlasts 30 s, so a tool that fails or hangs has to say so before that.
      const limited = "timeout --verbose 25";
      const tools = (url) => [
        "cd $(mktemp -d)",
        `${limited} npm install greeting --prefix . --registry ${url} --cafile /tmp/ca --fetch-retries 0 --no-audit --no-update-notifier --loglevel error > /dev/null`,
        `${limited} git clone -q ${url}/repo`,
        "cat node_modules/greeting/hello repo/hello",
        `${limited} curl -sS --cacert /tmp/ca ${url}/big | wc -c`,
      ];
      const overHttp = ['echo "$CA" > /tmp/ca', ...tools(plain)].join("; ");
      const run = await turn(prompt(overHttp, [TRUST, ...tools(secure)].join("; ")));
      expect(outputsOf(run)).toEqual(Array(2).fill("hello\nhello\n3000000"));
      // Nor does the harness itself call anyone.
      expect(refusalsOf(run)).toEqual([]);
    },
  );

  test("nothing else is reached, each refusal is an event, and the agent's own servers work", async () => {
    const [unlisted, internal] = [await bystander("127.0.0.2"), await bystander("127.0.0.1")];
    const network = { allow: ["127.0.0.2", `localhost:${internal.port}`] };
    const { turn } = await sandboxed("claude", localSandbox({ network }), EVENTS);
    const own = `require("http").createServer((_, r) => r.end("own", process.exit)).listen(8123, () => require("child_process").spawn("curl", ["-s", "localhost:8123"], { stdio: "inherit" }))`;
    const run = await turn(
      prompt(
        `curl -s http://127.0.0.2:${unlisted.port}`,
        `curl -sS https://127.0.0.2:${unlisted.port} 2>&1 | grep -o 403`,
        `curl -s --noproxy '' http://localhost:${internal.port}`,
        `curl -s --noproxy '*' http://127.0.0.2:${unlisted.port}; echo $?`,
        `node -e '${own}' | cat`,
      ),
    );
    expect(outputsOf(run)).toEqual([
      expect.stringContaining("it is not in the sandbox's network.allow"),
      "403",
      expect.stringContaining("its address is not public"),
      "7",
      "own",
    ]);
    expect(refusalsOf(run)).toMatchObject([
      { host: "127.0.0.2", port: unlisted.port, reason: "not_listed" },
      { host: "localhost", port: internal.port, reason: "private_address" },
    ]);
    expect([unlisted.connections, internal.connections]).toEqual([0, 0]);
  });

  test(
    "more connections at once than the host would take wait their turn, and cost no computer",
    ALL_ONLY,
    async () => {
      const { turn } = await sandboxed("claude", localSandbox({ network: { allow: [] } }));
      // None says anything, and so none is closed, until the guest has accepted them all and its backlog is empty.
      const flood = `const { port } = new URL(process.env.http_proxy);
      const all = Array.from({ length: 400 }, () => net.connect(port, "127.0.0.1"));
      Promise.all(all.map((socket) => events.once(socket, "connect"))).then(() => {
        while (/ 0A 0+:0*[1-9A-F]/.test(fs.readFileSync("/proc/net/tcp", "utf8")));
        for (const socket of all)
          socket.on("data", (bytes) => console.log(String(bytes))).write("CONNECT 127.0.0.2:443 HTTP/1.1\\r\\n\\r\\n");
      })`;
      const run = await turn(prompt(`node -e '${flood.replaceAll("\n", " ")}' | grep -c '403 Forbidden'`));
      expect([run.attempts, outputsOf(run)]).toEqual([1, ["400"]]);
    },
  );
});

describeDocker("with an egress list, in Docker", () => {
  test("git works in a cold and in a warm turn, and the container still has only loopback", async () => {
    const { plain, secure, allow, certificate } = await startPackageSite();
    const { turn } = await sandboxed("codex", dockerSandbox({ network: { allow }, env: { CA: certificate } }));
    const cold = await turn(prompt(`git clone -q ${plain}/repo a; cat a/hello; ls /sys/class/net/*/ifindex`));
    const warm = await turn(prompt(`${TRUST}; git clone -q ${secure}/repo b; cat b/hello`));
    expect(outputsOf(cold)[0]).toMatch(/^hello\n.*\/lo\//s);
    expect(outputsOf(cold)[0]).not.toContain("eth");
    expect([outputsOf(warm), warm.metadata.sandbox.resumed]).toEqual([["hello"], true]);
  });

  test.for([
    ["made a proxied connection goes on after that step", true, "RunResumed"],
    ["was only refused is run again", false, "RunRetried"],
  ])("a lost turn that %s", onceOn("proxied"), async ([, listed, setback]) => {
    const site = await bystander("127.0.0.2");
    const sandbox = dockerSandbox({ network: { allow: [listed ? `127.0.0.2:${site.port}` : "127.0.0.2"] } });
    let lost = false;
    let connections = 0;
    const script = async ({ toolResults }) => {
      if (lost || toolResults.length === 0) return;
      lost = true;
      if (listed) await eventually(async () => expect(await savedCalls(db)).toBe(1));
      connections = site.connections;
      await sandbox.provider.destroy((await computers())[0].id);
    };
    const options = { script, savepointSeconds: 600, storeEvents: true };
    const { turn, db, computers } = await sandboxed("claude", sandbox, options);
    const { events } = await turn(prompt(`git ls-remote http://127.0.0.2:${site.port}/`));
    expect(events.filter(({ type }) => /^RunRe/.test(type))).toMatchObject([{ type: setback }]);
    expect([connections > 0, site.connections]).toEqual([listed, connections]);
  });
});
