import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  watch,
  writeFileSync,
} from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { expect, onTestFinished } from "vitest";
import { addUsage, NO_USAGE } from "../../src/core/usage.js";
import { ClaudeHarness } from "../../src/harness/claude/claude-harness.js";
import { CodexHarness } from "../../src/harness/codex/codex-harness.js";
import { ScriptedModel } from "../../src/testing/index.js";
import { listen } from "./listen.js";

export const KINDS = ["claude", "codex"] as const;
export const KEY = "sk-canary-0123456789abcdefghijklmnopqrstuvwxyz";

export const sumUsage = (items) => items.flatMap((item) => item.usage ?? []).reduce(addUsage, NO_USAGE);

/** A script that gives these replies to a prompt, one per round trip, and leaves the rest to the default. */
export const replies =
  (byPrompt) =>
  ({ prompt, toolResults }) =>
    byPrompt[prompt]?.[toolResults.length];

export function filesUnder(dir) {
  return readdirSync(dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
}

export function isRunning(pid) {
  try {
    return !/\) [ZX] /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

/** A stdio MCP server with one tool, `shout`. */
export const MCP_SERVER = `
require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: () => ({ protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "loud", version: "1" } }),
    "tools/list": () => ({ tools: [{ name: "shout", description: "Shouts", inputSchema: { type: "object", properties: { text: { type: "string" } } } }] }),
    "tools/call": () => ({ content: [{ type: "text", text: params.arguments.text.toUpperCase() + process.env.MARK }] }),
  };
  const reply = results[method] ? { result: results[method]() } : { error: { code: -32601, message: "No such method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});`;

export const mcpServers = { loud: { command: process.execPath, args: ["-e", MCP_SERVER], env: { MARK: "!" } } };

/** The settings of an HTTP MCP server with one tool, `who-is`, which answers with a header that it was sent. */
export async function httpMcpServer() {
  const server = createServer(async (request, response) => {
    const mcp = new McpServer({ name: "api", version: "1" });
    mcp.registerTool("who-is", {}, () => ({
      content: [{ type: "text", text: `tenant ${request.headers["x-tenant"]}` }],
    }));
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await mcp.connect(transport);
    await transport.handleRequest(request, response);
  });
  return { url: `http://127.0.0.1:${await listen(server)}/mcp`, headers: { "x-tenant": "t1" } };
}

/** The reply that calls an MCP tool, as each harness spells it to its model. */
export function mcpCall(kind, server, tool, args) {
  if (kind === "claude") return { tool: `mcp__${server}__${tool}`, args };
  return { tool: tool.replaceAll("-", "_"), namespace: `mcp__${server.replaceAll("-", "_")}`, args };
}

export const hostCall = (kind, tool, args) => mcpCall(kind, "turnhold", tool, args);

/** A real harness in scratch folders with a built environment, against a scripted model. Cleans up after the test. */
export async function harnessRig(kind, { script, settings, sandboxed = true, env, host } = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "turnhold-harness-")));
  const [cwd, home, temp] = ["work", "home", "tmp"].map((name) => join(root, name));
  for (const dir of [cwd, home, temp]) mkdirSync(dir);
  const model = await ScriptedModel.start({ script });
  const baseUrl = kind === "claude" ? model.anthropicUrl : model.openaiUrl;
  const open = (stateDir) => {
    const built = { PATH: "/usr/local/bin:/usr/bin:/bin", HOME: home, TMPDIR: temp, ...env };
    return new (kind === "claude" ? ClaudeHarness : CodexHarness)({ sandboxed, cwd, stateDir, env: built }, host);
  };
  const rig = {
    root,
    cwd,
    home,
    model,
    baseUrl,
    stateDir: join(root, "state"),
    harness: open(join(root, "state")),
    nativeId: undefined,
    /** The events, calls put to `decide` and model requests of the latest turn, failed or not. */
    events: [],
    asked: [],
    requests: [],

    async turn(prompt, { signal = new AbortController().signal, onEvent, decide, callTool, ...request } = {}) {
      const events = [];
      const asked = [];
      Object.assign(rig, { events, asked });
      const first = model.requests.length;
      try {
        const result = await rig.harness.turn(
          {
            prompt,
            nativeId: rig.nativeId,
            providerTools: false,
            approvals: decide !== undefined,
            access: { secret: { type: "apiKey", value: KEY }, baseUrl },
            ...request,
            settings: { kind, ...settings, ...request.settings },
          },
          async (event) => {
            events.push(event);
            await onEvent?.(event);
          },
          signal,
          {
            decide: async (call) => {
              asked.push(call);
              return decide(call);
            },
            callTool,
          },
        );
        rig.nativeId = result.nativeId;
        return result;
      } finally {
        rig.requests = model.requests.slice(first);
      }
    },

    eventsOf: (type) => rig.events.filter((event) => event.type === type),
    transcript() {
      const dir = join(rig.stateDir, kind === "claude" ? "projects" : "sessions");
      return existsSync(dir) ? filesUnder(dir).find((path) => path.endsWith(`${rig.nativeId}.jsonl`)) : undefined;
    },
    /** Of every conversation, so also during a first turn. */
    transcriptText: () =>
      filesUnder(rig.stateDir)
        .filter((path) => path.endsWith(".jsonl"))
        .map((path) => readFileSync(path, "utf8"))
        .join(""),
    expectExactUsage: () => expect(sumUsage(rig.events)).toEqual(sumUsage(rig.requests)),

    write(path, content) {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, content);
    },

    /** By their paths below the root, such as `work/a.txt` and `home/.profile`. What is not text is written as JSON. */
    writeAll(files) {
      for (const [path, content] of Object.entries(files)) {
        rig.write(join(root, path), typeof content === "string" ? content : JSON.stringify(content));
      }
    },

    /** Goes on with a new harness whose state folder holds only the transcript, as `edit` leaves it. */
    async moveTranscript(edit = (text) => text) {
      const path = rig.transcript();
      const text = edit(readFileSync(path, "utf8"));
      await rig.harness.close();
      const stateDir = mkdtempSync(join(root, "state-"));
      if (text !== undefined) rig.write(path.replace(rig.stateDir, stateDir), text);
      Object.assign(rig, { stateDir, harness: open(stateDir) });
    },

    /** A command that never ends, and its pid once it runs. */
    endlessCommand() {
      const pid = new Promise((resolve) => {
        const watcher = watch(cwd, (_event, name) => {
          if (name !== "pid") return;
          watcher.close();
          resolve(Number(readFileSync(join(cwd, "pid"), "utf8")));
        });
        onTestFinished(() => watcher.close());
      });
      return { command: "sh -c 'echo $$ > pid.new; mv pid.new pid; exec tail -f /dev/null'", pid };
    },
  };
  onTestFinished(async () => {
    await rig.harness.close();
    await model.close();
    rmSync(root, { recursive: true, force: true, maxRetries: 3 });
  });
  return rig;
}
