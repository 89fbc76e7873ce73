import { ClaudeAgent } from "../agents/harness/claude-agent.js";
import { CodexAgent } from "../agents/harness/codex-agent.js";
import { KEY_VARIABLES } from "../agents/harness/credentials.js";
import type { HarnessAgent } from "../agents/harness/harness-agent.js";
import type { HarnessAgentOptions } from "../agents/harness/options.js";
import type { PostgresDb } from "../agents/postgres-db.js";
import { TurnholdError } from "../core/errors.js";
import type { ToolCall } from "../core/run.js";
import { HARNESS_KINDS } from "../harness/installation.js";
import type { HarnessKind } from "../harness/settings.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { findSession } from "../sessions/records.js";
import { ScriptedModel } from "../testing/index.js";
import { ChartTools } from "../tools/index.js";
import { chooseSandbox, type SandboxFlags } from "./choose-sandbox.js";
import type { DatabaseFlags } from "./database.js";
import { type PolicyFlags, policyOf } from "./policy.js";
import { ensure } from "./setup/index.js";
import { note } from "./terminal.js";

export interface AgentFlags extends DatabaseFlags, SandboxFlags, PolicyFlags {
  agent?: string;
  session?: string;
  model?: string;
  warmSeconds?: number;
  /** False for a command that needs no key. */
  callsModel?: boolean;
}

export interface ChosenAgent {
  agent: HarnessAgent;
  scripted: boolean;
}

export const MADE_UP_KEY = "not-a-real-key";

const SCRIPTED_DOES = 'only echoes, and runs lines that begin with "$ "';

export function defaultAgent(
  kind: HarnessKind,
  options: HarnessAgentOptions & { model?: string; modelRetries?: number },
): HarnessAgent {
  if (kind === "codex") return new CodexAgent(options);
  // Nobody is there to approve an edit. Codex's own default on the host allows as much.
  return new ClaudeAgent(options.sandbox ? options : { ...options, permissionMode: "acceptEdits" });
}

export function scriptedUrl(model: ScriptedModel, kind: HarnessKind): string {
  return kind === "claude" ? model.anthropicUrl : model.openaiUrl;
}

export function hasKey(kind: HarnessKind): boolean {
  return KEY_VARIABLES[kind].some((name) => process.env[name]?.trim());
}

export const defaultKind = (): HarnessKind => (hasKey("codex") && !hasKey("claude") ? "codex" : "claude");

/** The agent asked for, else the session's own, else the one that there is a key for. */
async function chooseKind(db: PostgresDb, { agent, session }: AgentFlags): Promise<HarnessKind> {
  const asked = HARNESS_KINDS.find((kind) => kind === agent);
  if (agent !== asked) {
    const message = `--agent must be one of ${HARNESS_KINDS.join(", ")}, unless a server on this database has it or --url names one.`;
    throw new TurnholdError("invalid_request", message);
  }
  const owner = session === undefined ? undefined : (await findSession(await db.open(), session))?.componentId;
  if (owner === undefined) return asked ?? defaultKind();
  if ((owner === "claude" || owner === "codex") && (agent ?? owner) === owner) return owner;
  throw new TurnholdError(
    "session_not_found",
    `Session "${session}" belongs to the agent "${owner}". Use another --session.`,
  );
}

/** Runs `work` with one of the two agents that the CLI offers, on the scripted model if there is no key. */
export async function withAgentOn<Result>(
  db: PostgresDb,
  flags: AgentFlags,
  work: (chosen: ChosenAgent) => Promise<Result>,
): Promise<Result> {
  const kind = await chooseKind(db, flags);
  await ensure([kind]);
  const sandbox = await chooseSandbox(flags);
  const options = {
    db,
    sandbox,
    model: flags.model,
    warmComputerSeconds: sandbox && flags.warmSeconds,
    ...policyOf(flags),
  };
  if (hasKey(kind) || flags.callsModel === false) return work({ agent: defaultAgent(kind, options), scripted: false });

  note(`No key: answers come from the scripted model, which ${SCRIPTED_DOES}.`);
  note(`For real work, set ${KEY_VARIABLES[kind].join(" or ")}.`);
  const model = await ScriptedModel.start();
  try {
    const agent = defaultAgent(kind, { ...options, apiKey: MADE_UP_KEY, baseUrl: scriptedUrl(model, kind) });
    return await work({ agent, scripted: true });
  } finally {
    await model.close();
  }
}

const asksFirst = ({ args }: ToolCall): boolean => JSON.stringify(args).includes("# ask first");

export const TITLES = { claude: "Claude Code", codex: "Codex" };

/** Runs `work` with both agents. One without a key gets the scripted model or, unless `mayScript`, is left out. */
export async function withBothAgents(
  db: PostgresDb,
  flags: AgentFlags & { mayScript: boolean },
  work: (agents: HarnessAgent[], sandbox: Sandbox | undefined) => Promise<void>,
): Promise<void> {
  const kinds = HARNESS_KINDS.filter((kind) => flags.mayScript || hasKey(kind));
  if (kinds.length === 0) {
    const remedy = `Set ${HARNESS_KINDS.flatMap((kind) => KEY_VARIABLES[kind]).join(" or ")}.`;
    throw new TurnholdError("credentials_missing", `Off loopback the scripted model never stands in. ${remedy}`);
  }
  await ensure(kinds);
  const sandbox = await chooseSandbox(flags, { mayBeDown: true });
  for (const kind of HARNESS_KINDS.filter((each) => !hasKey(each))) {
    const fate = flags.mayScript ? `answers from the scripted model, which ${SCRIPTED_DOES}` : "is not served";
    note(`No key: ${kind} ${fate}. For real work, set ${KEY_VARIABLES[kind].join(" or ")}.`);
  }
  // A test reads the model's record of requests. In a server it would only grow.
  const script = (): undefined => {
    for (const record of [model?.requests, model?.sideRequests, model?.refusedRequests]) record?.splice(0);
  };
  const model: ScriptedModel | undefined = kinds.every(hasKey) ? undefined : await ScriptedModel.start({ script });
  const agentOf = (kind: HarnessKind): HarnessAgent => {
    const warmComputerSeconds = sandbox && flags.warmSeconds;
    const options = { db, sandbox, warmComputerSeconds, description: TITLES[kind], ...policyOf(flags) };
    if (!model || hasKey(kind)) return defaultAgent(kind, options);
    const description = `[scripted] ${TITLES[kind]} with no key, on a model that follows a script`;
    const access = { apiKey: MADE_UP_KEY, baseUrl: scriptedUrl(model, kind) };
    // For the prompts that the console suggests.
    const shown = { tools: [new ChartTools()], requireApproval: options.requireApproval ?? asksFirst };
    return defaultAgent(kind, { ...options, description, ...access, ...shown });
  };
  try {
    await work(kinds.map(agentOf), sandbox);
  } finally {
    await model?.close();
  }
}
