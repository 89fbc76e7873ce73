import { TurnholdError } from "../../core/errors.js";
import { objectAt } from "../../core/json.js";
import { conversationMissing } from "../live-harness.js";
import { type AppServer, AppServerError } from "./app-server.js";
import { type CodexSetup, isInstructions, tagInstructions } from "./config.js";
import { checkGateHook, trustGateHook } from "./gate-hook.js";
import { CODEX_PACKAGE } from "./package.js";
import { type AppServerResults, MUTED_NOTIFICATIONS } from "./protocol.js";
import { readHistory } from "./rollout.js";

/** From a process that has just started to a thread that can take a turn. No step calls the model. */

export interface Thread {
  id: string;
  path: string | null;
  model: string;
  harnessVersion: string;
}

export interface ThreadOptions {
  setup: CodexSetup;
  cwd: string;
  nativeId: string | undefined;
  clientOptions: Record<string, unknown> | undefined;
}

export function developerMessage(text: string): object {
  return { type: "message", role: "developer", content: [{ type: "input_text", text }] };
}

export async function openThread(
  server: AppServer,
  { setup, cwd, nativeId, clientOptions }: ThreadOptions,
): Promise<Thread> {
  const { userAgent } = await server.call("initialize", {
    clientInfo: { name: "turnhold", title: null, version: "1" },
    ...clientOptions,
    capabilities: {
      optOutNotificationMethods: MUTED_NOTIFICATIONS,
      ...objectAt(clientOptions, "capabilities"),
      experimentalApi: true,
    },
  });
  server.send({ method: "initialized" });
  await logIn(server, setup);
  const proxied = setup.proxyVariables.length > 0 ? await withProxy(server, setup, cwd) : setup.thread;
  const params = setup.gated ? await withGate(server, proxied) : proxied;
  const [{ thread, model }] = await Promise.all([
    // Given a cwd, a new thread marks that folder as trusted in the user's config.toml. It takes the process's anyway.
    nativeId ? resume(server, nativeId, { cwd, ...params }) : server.call("thread/start", params),
    probeSandbox(server, setup.thread.sandbox),
  ]).catch((error: unknown) => {
    if (!(error instanceof AppServerError)) throw error;
    throw new TurnholdError("invalid_settings", `Codex could not start: ${error.detail}. Check the agent's settings.`);
  });
  if (setup.gated) await checkGateHook(server, thread.id);
  return {
    id: thread.id,
    path: thread.path,
    model,
    harnessVersion: /\/(\S{1,64})/.exec(userAgent)?.[1] ?? CODEX_PACKAGE.version,
  };
}

/** Has the stdio servers, the agent's own and those that the files name, use the proxy. */
async function withProxy(server: AppServer, setup: CodexSetup, cwd: string): Promise<CodexSetup["thread"]> {
  const config = { ...setup.thread.config };
  const named = (await server.call("config/read", { cwd })).config.mcp_servers ?? {};
  for (const name of new Set([...setup.mcpServers, ...Object.keys(named)])) {
    const key = `mcp_servers.${name}`;
    if (name.includes(".") || !(config[`${key}.command`] ?? named[name]?.command)) continue;
    config[`${key}.env_vars`] = [config[`${key}.env_vars`] ?? named[name]?.env_vars ?? [], setup.proxyVariables].flat();
  }
  return { ...setup.thread, config };
}

async function withGate(server: AppServer, thread: CodexSetup["thread"]): Promise<CodexSetup["thread"]> {
  const state = { ...objectAt(thread.config, "hooks.state"), ...(await trustGateHook(server)) };
  return { ...thread, config: { ...thread.config, "hooks.state": state } };
}

async function logIn(server: AppServer, { apiKey, needsLogin }: CodexSetup): Promise<void> {
  if (apiKey !== undefined) {
    await server.call("account/login/start", { type: "apiKey", apiKey });
  } else if (needsLogin && !(await server.call("account/read", {})).account) {
    throw new TurnholdError(
      "credentials_missing",
      "Codex has no credentials. Set apiKey or OPENAI_API_KEY, or run: codex login",
    );
  }
}

/** Where Codex's own sandbox cannot start, every command fails and the turn still reports success. */
async function probeSandbox(server: AppServer, mode: unknown): Promise<void> {
  if (mode === "danger-full-access") return;
  const sandboxPolicy = { type: mode === "read-only" ? "readOnly" : "workspaceWrite" };
  const { exitCode, stderr } = await server
    .call("command/exec", { command: ["/bin/sh", "-c", ":"], sandboxPolicy, timeoutMs: 60_000 })
    .catch((error: unknown) => {
      if (error instanceof AppServerError) return { exitCode: 1, stderr: error.detail };
      throw error;
    });
  if (exitCode === 0) return;
  // With a bubblewrap before 0.9 it needs a helper, which it will not make below the temporary folder.
  const remedy = stderr.includes("execvp codex-linux-sandbox")
    ? "Move CODEX_HOME, or HOME, out of the temporary folder"
    : "It needs user namespaces: allow them";
  throw new TurnholdError(
    "policy_unsupported",
    `Codex cannot enforce sandboxMode "${mode}" here (${stderr.trim().slice(0, 400)}). ${remedy}, ` +
      'or set sandboxMode: "full-access" and let a turnhold sandbox confine the agent.',
  );
}

async function resume(
  server: AppServer,
  threadId: string,
  params: CodexSetup["thread"],
): Promise<AppServerResults["thread/resume"]> {
  const opened = await server
    .call("thread/resume", { ...params, threadId, excludeTurns: true })
    .catch((error: unknown) => {
      if (error instanceof AppServerError && /active writer/.test(error.detail)) {
        throw new TurnholdError(
          "harness_failed",
          `Another Codex process has the conversation ${threadId} open. End it first.`,
        );
      }
      const isLost =
        error instanceof AppServerError &&
        /rollout|(session|thread) (id|metadata)|read thread|not found/i.test(error.detail);
      throw isLost && !/MCP|provider/.test(error.detail) ? conversationMissing(threadId, error.detail) : error;
    });
  const history = opened.thread.path ? await readHistory(opened.thread.path) : undefined;
  if (!history?.hasPrompt) throw conversationMissing(threadId, "its transcript holds no history");

  // Codex sends developer instructions only at the start of a conversation, and again after a compaction.
  const none = tagInstructions("The earlier instructions in this tag no longer apply.");
  const wanted = typeof params.developerInstructions === "string" ? params.developerInstructions : none;
  if (isInstructions(wanted) && wanted !== (history.instructions ?? none)) {
    await server.call("thread/inject_items", { threadId, items: [developerMessage(wanted)] });
  }
  return opened;
}
