// sandbox-agent: the same harness binaries behind an HTTP server, with no isolation and no checkpoint.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, mkdirSync, mkdtempSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import type { Script } from "turnhold/testing";
import { HARNESSES, type HarnessKind } from "../src/harness/definitions.js";
import { requireHarness } from "../src/harness/installation.js";
import { processTree, signalWithGroup } from "../src/harness/process-tree.js";
import type { ModelAccess } from "../src/harness/turn.js";
import { sparePort } from "../test/support/spare-port.js";
import { INPUTS } from "./inputs.js";
import { timed } from "./measure.js";

/** What is used of its SDK, which is not there to be type-checked against. */
interface Client {
  createSession(request: { agent: string; cwd: string; mode: string }): Promise<PeerSession>;
  dispose(): Promise<void>;
}

interface PeerSession {
  prompt(prompt: { type: "text"; text: string }[]): Promise<{ stopReason: string }>;
}

const MODES = { claude: "bypassPermissions", codex: "agent-full-access" };

/** Both adapters ask the model for a title, and Claude's asks again at every turn until it has one. */
export const answerTitles: Script = ({ body }) =>
  JSON.stringify(body.output_config ?? body.text ?? "").includes('"title"') ? { text: '{"title":"Bench"}' } : undefined;

const codexConfig = (baseUrl: string): string => `
model_provider = "bench"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
[model_providers.bench]
name = "bench"
base_url = "${baseUrl}"
wire_api = "responses"
env_key = "OPENAI_API_KEY"
`;

async function environment(home: string, access: Required<ModelAccess>, modules: string): Promise<NodeJS.ProcessEnv> {
  const vendor = join(requireHarness(HARNESSES.codex.package).binaryDir, "vendor");
  const programs = {
    claude: join(requireHarness(HARNESSES.claude.package).binaryDir, "claude"),
    codex: join(vendor, readdirSync(vendor)[0] ?? "", "bin", "codex"),
    "claude-agent-acp": join(modules, ".bin", "claude-agent-acp"),
    "codex-acp": join(modules, ".bin", "codex-acp"),
  };
  for (const folder of ["bin", ".codex", "workspace"]) mkdirSync(join(home, folder));
  for (const [name, path] of Object.entries(programs)) symlinkSync(path, join(home, "bin", name));
  writeFileSync(join(home, ".codex", "config.toml"), codexConfig(access.baseUrl));
  return {
    PATH: [join(home, "bin"), dirname(await INPUTS.node24()), "/usr/bin", "/bin"].join(":"),
    HOME: home,
    SANDBOX_AGENT_REQUIRE_PREINSTALL: "1",
    ANTHROPIC_BASE_URL: access.baseUrl,
    ANTHROPIC_API_KEY: access.secret.value,
    CLAUDE_CODE_EXECUTABLE: programs.claude,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    // Or each follow-up makes a second call to the model.
    CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION: "false",
    DISABLE_TELEMETRY: "1",
    DISABLE_AUTOUPDATER: "1",
    // As for the bare harness: Claude Code otherwise refuses its mode to root.
    IS_SANDBOX: "1",
    OPENAI_API_KEY: access.secret.value,
    CODEX_PATH: programs.codex,
    CODEX_HOME: join(home, ".codex"),
  };
}

/** One server with one session. */
export class Peer {
  readonly #server: ChildProcess;
  readonly #client: Client;
  readonly #request: Parameters<Client["createSession"]>[0];
  #session: PeerSession | undefined;

  private constructor(server: ChildProcess, client: Client, kind: HarnessKind, cwd: string) {
    this.#server = server;
    this.#client = client;
    this.#request = { agent: kind, cwd, mode: MODES[kind] };
  }

  /** Resolves once the server answers. Adapter and harness start with the first turn. */
  static async in(dir: string, kind: HarnessKind, access: Required<ModelAccess>): Promise<Peer> {
    const modules = join(await INPUTS.peer(), "node_modules");
    const binary = join(modules, "@sandbox-agent", `cli-linux-${process.arch}`, "bin", "sandbox-agent");
    chmodSync(binary, 0o755);
    const [home, port] = [mkdtempSync(join(dir, "peer-")), await sparePort()];
    const args = ["server", "--host", "127.0.0.1", "--port", `${port}`, "--no-token", "--no-telemetry"];
    const env = await environment(home, access, modules);
    const server = spawn("setpriv", ["--pdeathsig", "KILL", binary, ...args], { env, cwd: home, stdio: "ignore" });
    const baseUrl = `http://127.0.0.1:${port}`;
    while (!(await fetch(`${baseUrl}/v1/health`).catch(() => undefined))?.ok) {
      if (server.exitCode !== null) throw new Error(`sandbox-agent ended with exit code ${server.exitCode}.`);
      await sleep(10);
    }
    const sdk = await import(pathToFileURL(join(modules, "sandbox-agent", "dist", "index.js")).href);
    return new Peer(server, await sdk.SandboxAgent.connect({ baseUrl }), kind, join(home, "workspace"));
  }

  async turn(text: string): Promise<number> {
    const ms = await timed(async () => {
      this.#session ??= await this.#client.createSession(this.#request);
      const { stopReason } = await this.#session.prompt([{ type: "text", text }]);
      if (stopReason !== "end_turn") throw new Error(`sandbox-agent's turn ended as ${stopReason}.`);
    });
    if (readdirSync(this.#request.cwd).length === 0) throw new Error("sandbox-agent did not make the shell call.");
    return ms;
  }

  async close(): Promise<void> {
    const family = processTree(this.#server.pid as number);
    await this.#client.dispose();
    const ended = once(this.#server, "exit");
    for (const pid of family) signalWithGroup(pid, "SIGKILL");
    await ended;
  }
}
