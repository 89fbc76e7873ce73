import { z } from "zod";
import { HarnessAgent } from "../agents/harness/harness-agent.js";
import { type HarnessAgentOptions, parseHarnessOptions } from "../agents/harness/options.js";
import type { PostgresDb } from "../agents/postgres-db.js";
import { TurnholdError } from "../core/errors.js";
import type { ToolCall } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import { HARNESS_KINDS, HARNESSES, type HarnessKind } from "../harness/definitions.js";
import { type SharedSettings, sharedSettingsSchema } from "../harness/settings.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { findSession } from "../sessions/records.js";
import { ScriptedModel } from "../testing/index.js";
import { ChartTools } from "../tools/index.js";
import { offeredChoices } from "./choices.js";
import { chooseSandbox, type SandboxFlags } from "./choose-sandbox.js";
import type { DatabaseFlags } from "./database.js";
import type { ServedModel } from "./flags.js";
import { type PolicyFlags, policyOf } from "./policy.js";
import { ensure } from "./setup/ensure.js";
import { note } from "./terminal.js";

export interface AgentFlags extends DatabaseFlags, SandboxFlags, PolicyFlags {
  agent?: string;
  session?: string;
  model?: string;
  warmSeconds?: number;
  /** Someone is there to answer the agent. */
  questions?: boolean;
  /** False for a command that needs no key. */
  callsModel?: boolean;
  /** The command only stores a message, so no sandbox is looked for. It must not wait on a run, which could run it. */
  onlyStores?: boolean;
  /** Chooses the agent's `workspaces.maxAgeSeconds`. */
  maxAge?(sql: Sql, agentId: string): Promise<number | undefined>;
}

export interface ChosenAgent {
  agent: HarnessAgent;
  kind: HarnessKind;
  scripted: boolean;
}

export const MADE_UP_KEY = "not-a-real-key";

const SCRIPTED_DOES = 'only echoes, and runs lines that begin with "$ "';

/** The CLI's agent for any harness. It takes only the settings that all of them have. */
export class DefaultAgent extends HarnessAgent {
  constructor(kind: HarnessKind, options: HarnessAgentOptions & SharedSettings) {
    const { title, unattended } = HARNESSES[kind];
    const parsed = parseHarnessOptions(title, options, { settings: sharedSettingsSchema, native: z.object() });
    super({ ...parsed, settings: { kind, ...parsed.settings, ...(!options.sandbox && unattended) } });
  }
}

export function scriptedUrl(model: ScriptedModel, kind: HarnessKind): string {
  return model[`${HARNESSES[kind].api}Url`];
}

export function hasKey(kind: HarnessKind): boolean {
  return HARNESSES[kind].keyVariables.some((name) => process.env[name]?.trim());
}

export function keyNames(kinds: readonly HarnessKind[]): string {
  return kinds.flatMap((kind) => HARNESSES[kind].keyVariables).join(" or ");
}

export const defaultKind = (): HarnessKind => HARNESS_KINDS.find(hasKey) ?? HARNESS_KINDS[0];

/** The agent asked for, else the session's own, else the one that there is a key for. */
async function chooseKind(db: PostgresDb, { agent, session }: AgentFlags): Promise<HarnessKind> {
  const asked = HARNESS_KINDS.find((kind) => kind === agent);
  if (agent !== asked) {
    const message = `--agent must be one of ${HARNESS_KINDS.join(", ")}, unless a server on this database has it or --url names one.`;
    throw new TurnholdError("invalid_request", message);
  }
  const owner = session === undefined ? undefined : (await findSession(await db.open(), session))?.componentId;
  if (owner === undefined) return asked ?? defaultKind();
  const own = HARNESS_KINDS.find((kind) => kind === owner);
  if (own && (asked ?? own) === own) return own;
  throw new TurnholdError(
    "session_not_found",
    `Session "${session}" belongs to the agent "${owner}". Use another --session.`,
  );
}

/** Runs `work` with one of the agents that the CLI offers, on the scripted model if there is no key. */
export async function withAgentOn<Result>(
  db: PostgresDb,
  flags: AgentFlags,
  work: (chosen: ChosenAgent) => Promise<Result>,
): Promise<Result> {
  const kind = await chooseKind(db, flags);
  if (flags.onlyStores) return work({ agent: new DefaultAgent(kind, { db }), kind, scripted: false });
  const policy = policyOf(flags, await flags.maxAge?.(await db.open(), kind));
  await ensure([kind]);
  const sandbox = await chooseSandbox(flags);
  const options = {
    db,
    sandbox,
    model: flags.model,
    questions: flags.questions,
    warmComputerSeconds: sandbox && flags.warmSeconds,
    ...policy,
  };
  if (hasKey(kind) || flags.callsModel === false)
    return work({ agent: new DefaultAgent(kind, options), kind, scripted: false });

  note(`No key: answers come from the scripted model, which ${SCRIPTED_DOES}.`);
  note(`For real work, set ${keyNames([kind])}.`);
  const model = await ScriptedModel.start();
  try {
    const agent = new DefaultAgent(kind, { ...options, apiKey: MADE_UP_KEY, baseUrl: scriptedUrl(model, kind) });
    return await work({ agent, kind, scripted: true });
  } finally {
    await model.close();
  }
}

const asksFirst = ({ args }: ToolCall): boolean => JSON.stringify(args).includes("# ask first");

/** Runs `work` with an agent for each harness. One without a key gets the scripted model or, unless `mayScript`, is left out. */
export async function withAllAgents(
  db: PostgresDb,
  flags: Omit<AgentFlags, "model"> & { model?: ServedModel[]; mayScript: boolean },
  work: (agents: HarnessAgent[], sandbox: Sandbox | undefined) => Promise<void>,
): Promise<void> {
  const kinds = HARNESS_KINDS.filter((kind) => flags.mayScript || hasKey(kind));
  if (kinds.length === 0) {
    const remedy = `Set ${keyNames(HARNESS_KINDS)}.`;
    throw new TurnholdError("credentials_missing", `Off loopback the scripted model never stands in. ${remedy}`);
  }
  await ensure(kinds);
  const sandbox = await chooseSandbox(flags, { mayBeDown: true });
  for (const kind of HARNESS_KINDS.filter((each) => !hasKey(each))) {
    const fate = flags.mayScript ? `answers from the scripted model, which ${SCRIPTED_DOES}` : "is not served";
    note(`No key: ${kind} ${fate}. For real work, set ${keyNames([kind])}.`);
  }
  // A test reads the model's record of requests. In a server it would only grow.
  const script = (): undefined => {
    for (const record of [model?.requests, model?.sideRequests, model?.refusedRequests]) record?.splice(0);
  };
  const model: ScriptedModel | undefined = kinds.every(hasKey) ? undefined : await ScriptedModel.start({ script });
  const agentOf = (kind: HarnessKind): HarnessAgent => {
    const warmComputerSeconds = sandbox && flags.warmSeconds;
    const models = [...new Set(flags.model?.filter((each) => each.kind === kind).map(({ name }) => name))];
    const options = {
      ...{ db, sandbox, warmComputerSeconds, description: HARNESSES[kind].title, ...policyOf(flags) },
      ...{ model: models[0], questions: true, choices: offeredChoices(kind, sandbox !== undefined, models) },
    };
    if (!model || hasKey(kind)) return new DefaultAgent(kind, options);
    const description = `[scripted] ${HARNESSES[kind].title} with no key, on a model that follows a script`;
    const access = { apiKey: MADE_UP_KEY, baseUrl: scriptedUrl(model, kind) };
    // For the prompts that the console suggests.
    const shown = { tools: [new ChartTools()], requireApproval: options.requireApproval ?? asksFirst };
    return new DefaultAgent(kind, { ...options, description, ...access, ...shown });
  };
  try {
    await work(kinds.map(agentOf), sandbox);
  } finally {
    await model?.close();
  }
}
