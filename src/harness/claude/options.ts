import type { Options, Settings } from "@anthropic-ai/claude-agent-sdk";
import { TurnholdError } from "../../core/errors.js";
import type { HarnessPlace } from "../harness.js";
import { SECRET_FD } from "../harness-process.js";
import { addedInstructions } from "../instructions.js";
import { DEFAULT_MODEL_RETRIES } from "../live-harness.js";
import { objectSchema } from "../output-schema.js";
import { anthropicToolSchema } from "../schemas/anthropic.js";
import { HOST_TOOL_PREFIX } from "../tool-server.js";
import type { TurnRequest } from "../turn.js";
import type { ClaudeFiles } from "./config-files.js";
import { QUESTION_TOOL } from "./questions.js";
import { readOnlyOptions } from "./read-only.js";
import type { ClaudeSettings } from "./settings.js";
import { defaultModel, ownSettings } from "./settings-files.js";
import { coversShell } from "./shell.js";
import { TASK_TOOLS } from "./todos.js";
import { WORKTREE_TOOLS } from "./worktrees.js";

type Env = HarnessPlace["env"];

/** All that could make Claude Code use a credential, or a provider, other than the one it is given. */
const OPERATOR_ACCESS =
  /^(ANTHROPIC_(API_KEY|AUTH_TOKEN|CUSTOM_HEADERS|PROFILE|UNIX_SOCKET|IDENTITY_TOKEN.*|FEDERATION_.*|(AWS|FOUNDRY)_API_KEY)|AWS_BEARER_TOKEN_BEDROCK|CLAUDE_CODE_(OAUTH_.*|API_KEY_.*|USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_.*)))$/;

/** Read from a pipe, a credential is in no environment that the agent's shell could print. */
const SECRET_VARIABLES = {
  apiKey: "CLAUDE_CODE_API_KEY_FILE_DESCRIPTOR",
  oauthToken: "CLAUDE_CODE_OAUTH_TOKEN_FILE_DESCRIPTOR",
} as const;

const DEFAULT_ENV: Env = {
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  CLAUDE_CODE_DISABLE_TERMINAL_TITLE: "1",
  DISABLE_TELEMETRY: "1",
  DISABLE_ERROR_REPORTING: "1",
  DISABLE_AUTOUPDATER: "1",
  ENABLE_CLAUDEAI_MCP_SERVERS: "false",
  // Kept per folder, so sessions on one host would read each other's.
  CLAUDE_CODE_DISABLE_AUTO_MEMORY: "1",
  // Both act only after the turn that asked for them has ended.
  CLAUDE_CODE_DISABLE_CRON: "1",
  CLAUDE_CODE_DISABLE_WORKFLOWS: "1",
  CLAUDE_CODE_ENABLE_TODO_TOOLS: "1",
};

/** What the adapter relies on. */
function fixedEnv({ modelRetries = DEFAULT_MODEL_RETRIES }: ClaudeSettings): Record<string, string> {
  return {
    // Without it the transcript can still be short when the result arrives.
    CLAUDE_CODE_EAGER_FLUSH: "1",
    CLAUDE_CODE_EMIT_SESSION_STATE_EVENTS: "1",
    // Or a call that a savepoint caught under way may vanish from the conversation.
    CLAUDE_CODE_RESUME_SHOWS_CUT_OFF_CALLS: "1",
    CLAUDE_CODE_MAX_RETRIES: String(modelRetries),
    // A `cd` would otherwise carry over to a warm turn, but not to a cold one.
    CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR: "1",
    // It reads every tracked file around each command, for a diff that no caller of ours is shown.
    CLAUDE_CODE_BASH_EDIT_DIFF: "0",
  };
}

/** What `bypassPermissions` would let run, for a repository whose settings rule that mode out. */
const UNASKED_TOOLS = [
  "Agent",
  "Bash",
  "Edit",
  "Monitor",
  "NotebookEdit",
  "Read",
  "Skill",
  "WebFetch",
  "WebSearch",
  "Write",
];

function environment(place: HarnessPlace, settings: ClaudeSettings, request: TurnRequest, extra: Env | undefined): Env {
  const { secret, baseUrl } = request.access;
  const env = { ...DEFAULT_ENV, ...place.env, ...extra };
  // `TodoWrite` sets the list in one call, and keeps it in the transcript.
  if (!settings.tools?.some((name) => TASK_TOOLS.includes(name))) env.CLAUDE_CODE_ENABLE_TASKS ??= "0";
  if (secret) {
    for (const name of Object.keys(env)) if (OPERATOR_ACCESS.test(name)) delete env[name];
    env[SECRET_VARIABLES[secret.type]] = String(SECRET_FD);
    // Or a settings file, which the agent can write, could send the key elsewhere or swap it.
    env.CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST = "1";
  }
  if (baseUrl) env.ANTHROPIC_BASE_URL = baseUrl;
  if (place.stateDir) env.CLAUDE_CONFIG_DIR = place.stateDir;
  if (place.sandboxed) env.IS_SANDBOX = "1";
  if (settings.projectKey) env.CLAUDE_CODE_PROJECT_DIR_NAME = settings.projectKey;
  if (!request.providerTools) env.CLAUDE_CODE_DISABLE_ADVISOR_TOOL = "1";
  return { ...env, ...fixedEnv(settings) };
}

function systemPrompt(place: HarnessPlace, settings: ClaudeSettings, request: TurnRequest): Options["systemPrompt"] {
  const added = addedInstructions(place, request);
  // With a snapshot, a conversation would keep its first prompt and ignore changed settings.
  if (settings.systemPrompt === undefined) {
    return { type: "preset", preset: "claude_code", append: added || undefined, snapshot: false };
  }
  return { type: "custom", prompt: [settings.systemPrompt, added].filter(Boolean).join("\n\n"), snapshot: false };
}

function mcpServers({ mcpServers = {} }: ClaudeSettings): Options["mcpServers"] {
  return Object.fromEntries(
    Object.entries(mcpServers).map(([name, server]) => [
      name,
      "url" in server ? { ...server, type: server.type ?? "http" } : server,
    ]),
  );
}

/** Closes the ways round the gate's hook. */
function gatedSettings(options: Options): Settings {
  const own = ownSettings(options);
  return {
    ...own,
    // A skill's inline commands are no tool calls.
    disableSkillShellExecution: true,
    // A settings file can set variables, and these two put Claude Code in modes that skip hooks.
    env: { ...own.env, CLAUDE_CODE_SIMPLE: "0", CLAUDE_CODE_SAFE_MODE: "0" },
  };
}

/** In a computer, Claude Code reads the files that it would in a terminal, but for what cannot hold there. */
function computerOptions(settings: ClaudeSettings, { inert, withoutBypass }: ClaudeFiles): Options {
  const servers = [...(withoutBypass?.servers ?? []), ...Object.keys(settings.mcpServers ?? {})];
  const unasked = [...UNASKED_TOOLS, ...servers.map((name) => `mcp__${name.replace(/[^\w-]/g, "_")}`)];
  return {
    settingSources: settings.settingSources ?? ["user", "project", "local"],
    settingsDelivery: "initialize",
    settings: {
      // The check asks a host of Anthropic's, which the computer may not reach.
      skipWebFetchPreflight: true,
      // A session may rest for longer than the 30 days after which its transcripts would be deleted.
      cleanupPeriodDays: 36_500,
      // It needs user namespaces, and the computer is the sandbox.
      sandbox: { enabled: false, failIfUnavailable: false },
      env: fixedEnv(settings),
      // For those it runs `git status`, and git runs the filters that a file of the agent's names.
      ...(inert && { includeGitInstructions: false }),
      ...(inert && { disableAllHooks: true, disableSkillShellExecution: true, permissions: { deny: inert.deny } }),
    },
    ...(inert && { projectConfigRoot: inert.projectRoot, strictMcpConfig: true }),
    ...(withoutBypass &&
      settings.permissionMode === undefined && {
        permissionMode: "acceptEdits",
        allowedTools: [...unasked, ...(settings.allowedTools ?? [])],
      }),
  };
}

/** The tools that the model is not offered, whatever the settings say. */
function withheldTools(options: Options, request: TurnRequest, files: ClaudeFiles | undefined): string[] {
  const likeShell = request.hostTools?.filter(({ runsCommands }) => runsCommands) ?? [];
  return [
    // It promises the model a later turn, which never comes.
    "ScheduleWakeup",
    // Only a handler of the operator's could let the model out of plan mode again.
    ...(options.canUseTool || options.permissionPromptToolName ? [] : ["EnterPlanMode", "ExitPlanMode"]),
    ...(request.questions ? [] : [QUESTION_TOOL]),
    ...(request.providerTools ? [] : ["WebSearch"]),
    ...(files?.limitingRules.some(coversShell) ? likeShell.map(({ name }) => HOST_TOOL_PREFIX + name) : []),
    ...(files ? [...WORKTREE_TOOLS, ...[...files.inPlace.keys()].map((name) => `Agent(${name})`)] : []),
  ];
}

/** The SDK's options for one process: the settings, then the host's native options, then what the adapter relies on. */
export function claudeOptions(
  place: HarnessPlace,
  settings: ClaudeSettings,
  request: TurnRequest,
  native: Options,
  files: ClaudeFiles | undefined,
): Options {
  let options: Options = {
    cwd: place.cwd,
    model: settings.model,
    fallbackModel: settings.fallbackModel,
    effort: settings.effort,
    agents: settings.agents,
    systemPrompt: systemPrompt(place, settings, request),
    tools: settings.tools,
    allowedTools: settings.allowedTools,
    disallowedTools: settings.disallowedTools,
    permissionMode: settings.permissionMode ?? (place.sandboxed ? "bypassPermissions" : "default"),
    permissionPrompts: native.canUseTool || native.permissionPromptToolName ? "host" : "none",
    maxTurns: settings.maxTurns,
    maxBudgetUsd: settings.maxBudgetUsd,
    settingSources: settings.settingSources ?? [],
    strictMcpConfig: settings.strictMcpConfig,
    skills: settings.skills,
    promptSuggestions: false,
    ...(files && computerOptions(settings, files)),
    ...native,
    mcpServers: { ...mcpServers(settings), ...native.mcpServers },
    env: environment(place, settings, request, native.env),
    includePartialMessages: true,
    includeHookEvents: true,
    forwardSubagentText: true,
    resume: request.nativeId,
    continue: undefined,
    forkSession: undefined,
    sessionId: undefined,
    abortController: undefined,
  };
  if (request.nativeId) options.model ??= defaultModel(options);
  // Recent models show no reasoning unless asked. The `thinking` option would also decide whether the model thinks.
  if (!options.thinking || (options.thinking.type !== "disabled" && !options.thinking.display))
    options.extraArgs = { "thinking-display": "summarized", ...options.extraArgs };
  if (request.questions && Array.isArray(options.tools)) options.tools = [...options.tools, QUESTION_TOOL];
  if (request.readOnly) options = readOnlyOptions(options);
  if (request.approvals || request.readOnly) {
    // The user's own settings may hold secrets, and other users can read a command line.
    options.settingsDelivery ??= options.settings ? "initialize" : "argv";
    options.settings = gatedSettings(options);
  }
  if (request.outputSchema)
    options.outputFormat = { type: "json_schema", schema: anthropicToolSchema(objectSchema(request.outputSchema)) };
  options.disallowedTools = [...(options.disallowedTools ?? []), ...withheldTools(options, request, files)];
  if (options.permissionMode === "bypassPermissions") {
    if (process.getuid?.() === 0 && options.env?.IS_SANDBOX !== "1") {
      throw new TurnholdError(
        "policy_unsupported",
        'Claude Code refuses permissionMode "bypassPermissions" as root. Use a sandbox, another user, or allowedTools.',
      );
    }
    options.allowDangerouslySkipPermissions = true;
  }
  return options;
}
