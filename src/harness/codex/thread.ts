import { TurnholdError } from "../../core/errors.js";
import { objectAt } from "../../core/json.js";
import { conversationMissing } from "../live-harness.js";
import { TOOL_SERVER } from "../tool-server.js";
import { type AppServer, AppServerError } from "./app-server.js";
import { type CodexSetup, tagInstructions } from "./config.js";
import { checkGateHook, type OtherHooks, trustGateHook } from "./gate-hook.js";
import { CODEX_PACKAGE } from "./package.js";
import type { ThreadParams } from "./protocol.js";
import { type AppServerResults, MUTED_NOTIFICATIONS } from "./protocol.js";
import { confined } from "./read-only.js";
import { readHistory } from "./rollout.js";
import { sandboxFault } from "./sandbox-probe.js";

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
  let params = setup.proxyVariables.length > 0 ? await withProxy(server, setup, cwd) : setup.thread;
  if (setup.hooked) params = await withGate(server, params, setup.withoutHooks);
  if (setup.readOnly) params = await confined(server, setup, await withoutFileServers(server, setup, params, cwd));
  const [{ thread, model }] = await Promise.all([
    // Given a cwd, a new thread marks that folder as trusted in the user's config.toml. It takes the process's anyway.
    nativeId ? resume(server, nativeId, setup, { cwd, ...params }) : start(server, setup, params),
    probeSandbox(server, params.sandbox),
  ]).catch((error: unknown) => {
    if (!(error instanceof AppServerError)) throw error;
    throw new TurnholdError("invalid_settings", `Codex could not start: ${error.detail}. Check the agent's settings.`);
  });
  if (setup.hooked) await checkGateHook(server, thread.id);
  return {
    id: thread.id,
    path: thread.path,
    model,
    harnessVersion: /\/(\S{1,64})/.exec(userAgent)?.[1] ?? CODEX_PACKAGE.version,
  };
}

/** Has the stdio servers, the agent's own and those that the files name, use the proxy. */
async function withProxy(server: AppServer, setup: CodexSetup, cwd: string): Promise<ThreadParams> {
  const config = { ...setup.thread.config };
  const named = (await server.call("config/read", { cwd })).config.mcp_servers ?? {};
  for (const name of new Set([...setup.mcpServers, ...Object.keys(named)])) {
    const key = `mcp_servers.${name}`;
    if (name.includes(".") || !(config[`${key}.command`] ?? named[name]?.command)) continue;
    config[`${key}.env_vars`] = [config[`${key}.env_vars`] ?? named[name]?.env_vars ?? [], setup.proxyVariables].flat();
  }
  return { ...setup.thread, config };
}

/** On the host, Codex starts the servers that the files of a trusted project name. A plan could not call them anyway. */
async function withoutFileServers(
  server: AppServer,
  setup: CodexSetup,
  thread: ThreadParams,
  cwd: string,
): Promise<ThreadParams> {
  const named = Object.keys((await server.call("config/read", { cwd })).config.mcp_servers ?? {});
  const off = named.filter((name) => name !== TOOL_SERVER && !name.includes(".") && !setup.mcpServers.includes(name));
  return {
    ...thread,
    config: { ...thread.config, ...Object.fromEntries(off.map((name) => [`mcp_servers.${name}.enabled`, false])) },
  };
}

async function withGate(server: AppServer, thread: ThreadParams, without: OtherHooks): Promise<ThreadParams> {
  const state = { ...objectAt(thread.config, "hooks.state"), ...(await trustGateHook(server, without)) };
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

async function probeSandbox(server: AppServer, mode: unknown): Promise<void> {
  if (mode === "danger-full-access" || mode === undefined) return;
  const fault = await sandboxFault(server, {
    sandboxPolicy: { type: mode === "read-only" ? "readOnly" : "workspaceWrite" },
  });
  if (!fault) return;
  throw new TurnholdError(
    "policy_unsupported",
    `Codex cannot enforce sandboxMode "${mode}" here (${fault.detail}). ${fault.remedy}, ` +
      'or set sandboxMode: "full-access" and let a turnhold sandbox confine the agent.',
  );
}

async function start(
  server: AppServer,
  { instructions }: CodexSetup,
  params: ThreadParams,
): Promise<AppServerResults["thread/start"]> {
  const opened = await server.call("thread/start", params);
  if (instructions && params.developerInstructions !== instructions) {
    await server.call("thread/inject_items", { threadId: opened.thread.id, items: [developerMessage(instructions)] });
  }
  return opened;
}

async function resume(
  server: AppServer,
  threadId: string,
  { instructions }: CodexSetup,
  params: ThreadParams,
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
  const wanted = instructions ?? none;
  if (wanted !== (history.instructions ?? none)) {
    const texts = instructions && history.instructions ? [none, wanted] : [wanted];
    await server.call("thread/inject_items", { threadId, items: texts.map(developerMessage) });
  }
  return opened;
}
