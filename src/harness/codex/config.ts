import { join } from "node:path";
import { bundleVariables, proxyEnvironment } from "../../core/egress.js";
import { TurnholdError } from "../../core/errors.js";
import { isObject, objectAt } from "../../core/json.js";
import type { HarnessPlace } from "../harness.js";
import { ANSWER_TIMEOUT_SECONDS } from "../host-calls.js";
import { addedInstructions } from "../instructions.js";
import { DEFAULT_MODEL_RETRIES } from "../live-harness.js";
import { MAX_MODEL_RETRIES } from "../model-retries.js";
import { TOOL_SERVER } from "../tool-server.js";
import type { TurnRequest } from "../turn.js";
import type { CodexFiles } from "./config-files.js";
import { gateFeatures, gateHook, type Hooked, type OtherHooks } from "./gate-hook.js";
import type { ThreadParams } from "./protocol.js";
import { READ_ONLY_FLAGS } from "./read-only.js";
import type { CodexSettings } from "./settings.js";
import type { ToolPort } from "./tool-port.js";

/** Codex's built-in provider cannot be given retry limits, and tries a WebSocket first. */
const PROVIDER = "turnhold";

const KEY_VARIABLES = ["OPENAI_API_KEY", "CODEX_API_KEY"];
const OPERATOR_ACCOUNT = ["CODEX_ACCESS_TOKEN", "OPENAI_ORGANIZATION", "OPENAI_PROJECT"];

const FEATURES_OFF = [
  "apps",
  "plugins",
  "remote_plugin",
  "tool_suggest",
  "skill_mcp_dependency_install",
  "api_key_model_discovery",
  // Writes the environment, secrets and all, to a file.
  "shell_snapshot",
  // Goals start turns by themselves, and both live in databases that a checkpoint does not hold.
  "goals",
  "memories",
  // With it the model can idle a turn to its time limit, waiting for an answer that cannot come.
  "sleep_tool",
  // With it a steering message drops the reply under way, with its usage, and ends a script's wait for a person.
  "instant_interrupt",
  "unbounded_connection_retries",
  "enable_request_compression",
];

/** After 1 s by default, Codex asks the model without the tools of a server that is still starting. */
const SERVER_START_MS = 30_000;

const HIDDEN_VARIABLES = "shell_environment_policy.exclude";

const INSTRUCTIONS_TAG = "agent_instructions";

/** Keys of config.toml, dotted. */
type Config = Record<string, unknown>;

/** All that one Codex process and its thread are started with. */
export interface CodexSetup {
  args: string[];
  env: HarnessPlace["env"];
  /** Where a certificate has to be written before Codex starts. Any will do, since it is never used. */
  oneRootFile: string | undefined;
  /** Logs in for the life of the process. Absent when Codex is to use what it has stored. */
  apiKey: string | undefined;
  /** False with a provider of the user's own, which may need no login. */
  needsLogin: boolean;
  /** Codex asks before some commands and MCP calls, and is to be told yes. */
  approvesCommands: boolean;
  /** The model's questions are put to the host. */
  questions: boolean;
  hooked: Hooked | undefined;
  withoutHooks: OtherHooks;
  /** Commands may only read. A computer whose changes are discarded, and that reaches no host, can do without that. */
  readOnly: "required" | "whereSupported" | undefined;
  /** Tagged. */
  instructions: string | undefined;
  mcpServers: string[];
  /** The variables that lead to the computer's proxy and its authority. Codex passes them to no MCP server by itself. */
  proxyVariables: string[];
  retries: number;
  thread: ThreadParams;
}

/** Tagged, so that a later process can find in the transcript which instructions the conversation has seen. */
export function tagInstructions(text: string): string {
  return `<${INSTRUCTIONS_TAG}>\n${text}\n</${INSTRUCTIONS_TAG}>`;
}

export function isInstructions(text: string): boolean {
  return text.startsWith(`<${INSTRUCTIONS_TAG}>`);
}

/** A table given whole would replace ours, so it is spread into dotted keys. */
function dotted(table: Config, prefix = ""): Config {
  const entries = Object.entries(table).flatMap(([key, value]): [string, unknown][] => {
    const spreads = isObject(value) && Object.keys(value).every((name) => !name.includes("."));
    return spreads ? Object.entries(dotted(value, `${prefix}${key}.`)) : [[prefix + key, value]];
  });
  return Object.fromEntries(entries);
}

function mcpServers({ mcpServers = {} }: CodexSettings): Config {
  const entries = Object.entries(mcpServers).map(([name, server]) => {
    if (!/^[\w-]+$/.test(name) || server.type === "sse") {
      throw new TurnholdError(
        "invalid_settings",
        `Codex cannot use the MCP server "${name}". Use stdio or http, and a name of letters, digits, "_" and "-".`,
      );
    }
    const transport =
      "url" in server
        ? { url: server.url, http_headers: server.headers }
        : { command: server.command, args: server.args, env: server.env };
    // Required, or a cold turn could start without the tools that a warm one has.
    return [name, { ...transport, required: true, default_tools_approval_mode: "approve" }];
  });
  return dotted({ mcp_servers: Object.fromEntries(entries) });
}

function toolServer({ url, headers }: ToolPort): Config {
  const server = {
    url,
    http_headers: headers,
    enabled: true,
    required: true,
    default_tools_approval_mode: "approve",
    supports_parallel_tool_calls: true,
    tool_timeout_sec: ANSWER_TIMEOUT_SECONDS,
    // Or the model would have to search for them.
    omit_tools_from: ["deferred"],
  };
  return dotted({ mcp_servers: { [TOOL_SERVER]: server } });
}

/** Codex would send its calls to the tool port through a proxy too. */
function withLoopbackDirect(env: HarnessPlace["env"]): HarnessPlace["env"] {
  const direct = env.NO_PROXY ?? env.no_proxy;
  const hasProxy = Object.keys(env).some((name) => /^(http|all)_proxy$/i.test(name));
  if (!hasProxy || direct?.split(/\s*,\s*/).some((host) => host === "127.0.0.1" || host === "*")) return env;
  const hosts = [direct, "127.0.0.1"].filter(Boolean).join(",");
  return { ...env, NO_PROXY: hosts, no_proxy: hosts };
}

/** Codex's waits double without a ceiling, so in a long outage the adapter makes the retries after these. */
const MAX_OWN_RETRIES = 7;

/** One layer of retries: Codex multiplies the two limits. */
function retryLimits(provider: string, retries: number): Config {
  const limits = {
    request_max_retries: 0,
    stream_max_retries: retries < MAX_MODEL_RETRIES ? retries : MAX_OWN_RETRIES,
  };
  return dotted({ model_providers: { [provider]: limits } });
}

export function hookedCalls({ approvals, readOnly, questions }: TurnRequest): Hooked | undefined {
  if (approvals || readOnly) return "all";
  return questions ? "asyncQuestions" : undefined;
}

export function codexSetup(
  place: HarnessPlace,
  request: TurnRequest<CodexSettings>,
  threadOptions: Record<string, unknown>,
  port: ToolPort | undefined,
  files: CodexFiles | undefined,
): CodexSetup {
  const { settings, access, providerTools, allowedHosts, questions = false, readOnly } = request;
  const hooked = hookedCalls(request);
  if (access.secret?.type === "oauthToken") {
    throw new TurnholdError("invalid_settings", "Codex takes an API key, not an OAuth token. Set apiKey.");
  }
  const apiKey = access.secret?.value ?? (place.env.OPENAI_API_KEY || place.env.CODEX_API_KEY || undefined);
  const retries = settings.modelRetries ?? DEFAULT_MODEL_RETRIES;
  const own = dotted({ ...settings.config, ...objectAt(threadOptions, "config") });
  const provider = String(settings.modelProvider ?? own.model_provider ?? PROVIDER);

  const env = { ...place.env };
  for (const name of [...KEY_VARIABLES, ...(access.secret ? OPERATOR_ACCOUNT : [])]) delete env[name];
  // Another provider may name the variable as its env_key. The shell still does not get it.
  if (provider !== PROVIDER) env.OPENAI_API_KEY = apiKey;
  if (place.stateDir) env.CODEX_HOME = place.stateDir;
  // Codex parses the system's certificates anew for each turn, which is a quarter of a warm one. Behind the relay,
  // with nothing else to call, it needs none, though its MCP client insists on one. Commands still get them all.
  const callsOnlyRelay = place.sandboxed && access.baseUrl?.startsWith("http://127.0.0.1:") && provider === PROVIDER;
  const isPlain = Object.keys({ ...own, ...settings.mcpServers }).length === 0 && !env.SSL_CERT_FILE;
  const skipsCertificates = callsOnlyRelay && isPlain && !files?.mayNamePrograms;
  const oneRootFile = skipsCertificates && place.stateDir ? join(place.stateDir, "one-root.pem") : undefined;
  // Codex runs `git status` for each turn, and git runs the filters that a file of the agent's names.
  const hidesRepository = files?.trusted === false && env.GIT_DIR === undefined;
  const forCodexAlone = {
    ...(oneRootFile && { SSL_CERT_FILE: oneRootFile }),
    ...(hidesRepository && { GIT_DIR: "/dev/null" }),
  };
  Object.assign(env, forCodexAlone);
  const hidden = [...(provider === PROVIDER ? [] : KEY_VARIABLES), ...Object.keys(forCodexAlone)];
  const proxyVariables = [...Object.keys(proxyEnvironment(0)), ...bundleVariables(env), "NODE_EXTRA_CA_CERTS"];

  // Other users can read a command line, so the user's own values travel with the thread instead.
  const flags: Config = {
    model_provider: PROVIDER,
    ...dotted({
      model_providers: { [PROVIDER]: { name: "OpenAI", wire_api: "responses", requires_openai_auth: true } },
      features: Object.fromEntries(FEATURES_OFF.map((name) => [name, false])),
    }),
    ...(hooked && gateFeatures(hooked)),
    "features.default_mode_request_user_input": questions,
    "tools.experimental_request_user_input.enabled": questions,
    "tools.update_plan.enabled": true,
    model_reasoning_summary: "auto",
    "analytics.enabled": false,
    "feedback.enabled": false,
    check_for_update_on_startup: false,
    // Unpacked at every cold start, and mostly about installing things from the network.
    ...(place.sandboxed && { "skills.bundled.enabled": false }),
    ...(apiKey !== undefined && { cli_auth_credentials_store: "ephemeral" }),
    [`model_providers.${PROVIDER}.base_url`]: access.baseUrl ?? (place.env.OPENAI_BASE_URL || undefined),
  };
  const defined =
    provider === PROVIDER || Object.keys(own).some((key) => key.startsWith(`model_providers.${provider}.`));
  const sandboxMode = settings.sandboxMode ?? (place.sandboxed ? "full-access" : "workspace-write");
  const reviewed = settings.approvalMode === "auto_review";
  // Told never to ask, Codex refuses what it thinks dangerous, such as any `rm -f`, even with full access.
  const approvesCommands = place.sandboxed && sandboxMode === "full-access" && settings.approvalMode === undefined;
  const text = addedInstructions(place, request);
  const instructions = text ? tagInstructions(text) : undefined;
  return {
    args: [
      "app-server",
      ...Object.entries(flags).flatMap(([key, value]) =>
        value === undefined ? [] : ["-c", `${key}=${JSON.stringify(value)}`],
      ),
      ...(files?.trusted ? ["-c", `projects={${JSON.stringify(place.cwd)}={trust_level="trusted"}}`] : []),
      ...(hooked ? ["-c", `hooks.PreToolUse=${gateHook(hooked)}`] : []),
      ...(readOnly ? READ_ONLY_FLAGS.flatMap((flag) => ["-c", flag]) : []),
    ],
    env: port ? withLoopbackDirect(env) : env,
    oneRootFile,
    apiKey,
    needsLogin: provider === PROVIDER,
    approvesCommands,
    questions,
    hooked,
    // Our hook turns the feature on, which must not bring back those that the operator has turned off.
    withoutHooks: own["features.hooks"] === false ? "all" : readOnly ? "project" : undefined,
    readOnly: readOnly ? (place.sandboxed && allowedHosts ? "whereSupported" : "required") : undefined,
    instructions,
    mcpServers: [
      ...new Set(
        Object.keys({ ...mcpServers(settings), ...own }).flatMap((key) => /^mcp_servers\.([^.]+)/.exec(key)?.[1] ?? []),
      ),
    ],
    proxyVariables: allowedHosts?.length ? proxyVariables.filter((name) => !hidden.includes(name)) : [],
    retries,
    thread: {
      model: settings.model,
      modelProvider: provider,
      // Null, or a conversation would go on paying for a tier that the settings no longer name.
      serviceTier: settings.serviceTier ?? own.service_tier ?? null,
      baseInstructions: settings.baseInstructions,
      // They replace those of the user's config.toml, which our line on questions alone must not do.
      developerInstructions: place.sandboxed || settings.instructions ? instructions : undefined,
      sandbox: sandboxMode === "full-access" ? "danger-full-access" : sandboxMode,
      approvalPolicy: reviewed || approvesCommands ? "on-request" : "never",
      approvalsReviewer: reviewed ? "auto_review" : "user",
      ...threadOptions,
      config: {
        ...(defined && retryLimits(provider, retries)),
        // With full access they say that there is a network, and go on about escalations that change nothing.
        ...(allowedHosts && sandboxMode === "full-access" && { include_permissions_instructions: false }),
        ...(files?.trusted && { bypass_hook_trust: true, mcp_optional_startup_grace_ms: SERVER_START_MS }),
        ...mcpServers(settings),
        ...own,
        ...(hidden.length > 0 && { [HIDDEN_VARIABLES]: [...hidden, ...[own[HIDDEN_VARIABLES] ?? []].flat()] }),
        ...(settings.reasoningEffort && { model_reasoning_effort: settings.reasoningEffort }),
        ...(!providerTools && { web_search: "disabled", "features.image_generation": false }),
        ...(port && toolServer(port)),
        ...(hooked && gateFeatures(hooked)),
      },
    },
  };
}
