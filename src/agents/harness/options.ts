import { z } from "zod";
import { checkpointLimitsSchema, storeSchema } from "../../checkpoint/options.js";
import type { CheckpointStore } from "../../checkpoint/store.js";
import type { OfferedChoices } from "../../core/choices.js";
import { egressListSchema } from "../../core/egress-list.js";
import { MAX_AGE_SECONDS } from "../../core/environment.js";
import { TurnholdError } from "../../core/errors.js";
import { type GitIdentity, gitIdentitySchema } from "../../core/git-identity.js";
import { BOTH_RETRY_OPTIONS, outageSecondsSchema } from "../../core/model-outage.js";
import { functionSchema, parse } from "../../core/parse.js";
import { secondsSchema } from "../../core/queue-settings.js";
import type { RunContext } from "../../core/run.js";
import { type SecretRule, secretRulesSchema } from "../../core/secret-rule.js";
import { type ServiceDefinition, serviceDefinitionsSchema } from "../../core/service.js";
import type { Tool, Toolkit } from "../../core/tool.js";
import { type Sandbox, sandboxSchema } from "../../sandbox/sandbox.js";
import type { ApprovalRule } from "../../turn/approval-rule.js";
import { HostTools } from "../../turn/host-tools.js";
import { agentOptionsSchema, approvalRuleSchema, type ExternalAgentOptions } from "../agent-options.js";
import { offeredChoicesSchema } from "../choices.js";
import type { OnCommitted } from "../files/commit.js";
import type { PushRule, RepositoryRule } from "../inputs/workspace-option.js";
import { isBaseUrl, type PerRun } from "./credentials.js";

/** What `ClaudeAgent` and `CodexAgent` have in common. */
export interface HarnessAgentOptions<Output = unknown> extends ExternalAgentOptions<Output> {
  /** Gives each session an isolated computer, and makes each turn a transaction. Without it, turns run on the host. */
  sandbox?: Sandbox;
  /** Default: `ANTHROPIC_API_KEY` or `CLAUDE_CODE_OAUTH_TOKEN`; `OPENAI_API_KEY`. A function never falls back to those. */
  apiKey?: PerRun<string> | undefined;
  /** Default: `ANTHROPIC_BASE_URL` or `OPENAI_BASE_URL`, else the provider's own. */
  baseUrl?: PerRun<string> | undefined;
  /** Asks for answers in Markdown. */
  markdown?: boolean;
  /** Functions that the model may call. They run in this process, never in the sandbox. */
  tools?: readonly (Tool | Toolkit)[];
  /** The tool calls that pause the run until someone approves or denies them. Default: none. */
  requireApproval?: ApprovalRule;
  /** Lets the agent pause the run to ask its user. Default false: it is told to ask in its final answer. */
  questions?: boolean;
  /** What a caller over HTTP may choose for a run. Default: nothing. */
  choices?: OfferedChoices;
  /** Host only. Leaves a run's attachments in `cwd`, for later turns. A sandbox always keeps them. */
  keepUploads?: boolean;
  /** Host only. The folder that the harness works in. Default: this process's. */
  cwd?: string;
  /** Host only. Added to this process's environment for the harness; `undefined` removes a variable. */
  env?: Record<string, string | undefined>;
  /** Sandbox only. `"direct"` puts the key in the computer, which then needs a network. Default `"relay"`. */
  credentials?: "relay" | "direct";
  /** Sandbox only. What a request may ask of the provider besides the model. Each is a way out, and off by default. */
  relay?: {
    /** Tools that run at the provider, such as web search, and URLs for it to fetch. */
    providerTools?: boolean;
    /** Files, responses and containers stored under the key's account. */
    storedObjects?: boolean;
  };
  /** Sandbox only. The most tokens, in and out, that one run may use. The relay counts them. */
  maxTokens?: number;
  /** Sandbox only. How long the relay retries a model that is failing. Default 900, unless `modelRetries` is set. */
  modelOutageSeconds?: number;
  /** Sandbox only. The least time between two savepoints of a turn. Default 10; 0 takes one at every step. */
  savepointSeconds?: number;
  /** Sandbox only. Who the agent's commits are by. A function is asked for each run. Default: `Agent <agent@turnhold.invalid>`. */
  gitIdentity?: PerRun<GitIdentity> | undefined;
  /** Sandbox only. How a run's `workspace` is brought in. */
  workspaces?: {
    /** Without it, HTTP callers can name no repository, and the library any. */
    allowRepository?: RepositoryRule;
    /** The token for a repository over https, or `user:token`. It is used on the host, and never stored. */
    gitToken?: (url: string, context: RunContext) => string | undefined | Promise<string | undefined>;
    /** The refs, such as `refs/heads/bot/fix`, that the agent's `git push` and HTTP callers may update. Default: none. */
    allowPush?: PushRule;
    /** Names who shares a prepared environment, such as an organisation. Default, and for `undefined`: the run's user. */
    cacheScope?: (context: RunContext) => string | undefined | Promise<string | undefined>;
    /** An older environment is rebuilt in the background. Default 43,200, which is 12 hours. */
    maxAgeSeconds?: number;
    /** The hosts that the set-up command may reach, in place of the sandbox's own list. */
    setupNetwork?: { allow: readonly string[] };
    /** Default 900. */
    setupTimeoutSeconds?: number;
  };
  /** Sandbox only. Headers that the proxy adds to requests for these hosts. The computer never has their values. */
  secrets?: readonly SecretRule[];
  /** Sandbox only. Commands that every session's computer keeps running, by name. A session can replace or remove one. */
  services?: Readonly<Record<string, ServiceDefinition>>;
  /** Sandbox only. Gives the model tools to start and stop services, unless its use of the shell is limited. Default true. */
  serviceTools?: boolean;
  /** Sandbox only. What services, terminals and `exec` have outside a turn, besides the egress list. Default: none. */
  outsideTurns?: {
    /** The model, through a placeholder key in their environment. `maxTokens` bounds it from one run to the next. */
    relay?: boolean;
    /** The `secrets` rules of a turn, and `git fetch` with `workspaces.gitToken`. */
    secrets?: boolean;
    /** `git push` to the refs of `workspaces.allowPush`, and `git fetch`. */
    push?: boolean;
  };
  /** Sandbox only. Called on the host after each commit: at least once, and in order within a session. */
  onCommitted?: OnCommitted;
  /** Sandbox only. How long services and terminals run on after a run or their last use, before they are frozen. Default 60. */
  awakeSeconds?: number;
  /** Sandbox only. How long a computer is kept, frozen, for the session's next turn. Default 300; 0 keeps none. */
  warmComputerSeconds?: number;
  /** Sandbox only. Beyond this many in the process, the least recently used goes. Default 32. */
  maxWarmComputers?: number;
  /** Sandbox only. The part of the engine's memory that warm computers may hold. Default 0.5. */
  warmMemoryShare?: number;
  /** Sandbox only. */
  checkpoints?: {
    /** Default: Postgres. */
    store?: CheckpointStore;
    /** How many to keep per session. Default 50. */
    keep?: number;
    /** Of the workspace and the conversation. Default 2 GiB. */
    maxBytes?: number;
    /** Files, folders and links. Default 1,000,000. */
    maxEntries?: number;
    /** Of HOME, which is counted by itself. Its package caches are emptied as it nears this. Default 4 GiB. */
    maxHomeBytes?: number;
    /** The same for its files, folders and links. Default 1,000,000. */
    maxHomeEntries?: number;
    /** The sum of a session's outputs, which outlive its checkpoints. Default 10 GiB. */
    maxTotalOutputBytes?: number;
  };
}

function perRun<Value>(value: z.ZodType<Value>, error?: string): z.ZodType<PerRun<Value> | undefined> {
  return z.union([value, z.custom<PerRun<Value>>((source) => typeof source === "function")], error).optional();
}

const positive = z.int().positive().optional();

const off = z.boolean().default(false);

const sandboxOnly = z.object({
  credentials: z.enum(["relay", "direct"]).default("relay"),
  relay: z
    .strictObject({ providerTools: z.boolean().default(false), storedObjects: z.boolean().default(false) })
    .prefault({}),
  maxTokens: positive,
  modelOutageSeconds: outageSecondsSchema,
  savepointSeconds: secondsSchema.default(10),
  gitIdentity: perRun(gitIdentitySchema, "must be { name, email }, or a function that gives them"),
  workspaces: z
    .strictObject({
      allowRepository: functionSchema<RepositoryRule>().optional(),
      gitToken: functionSchema<NonNullable<NonNullable<HarnessAgentOptions["workspaces"]>["gitToken"]>>().optional(),
      allowPush: functionSchema<PushRule>().optional(),
      cacheScope:
        functionSchema<NonNullable<NonNullable<HarnessAgentOptions["workspaces"]>["cacheScope"]>>().optional(),
      maxAgeSeconds: z.number().positive().default(MAX_AGE_SECONDS),
      setupNetwork: z.strictObject({ allow: egressListSchema }).optional(),
      setupTimeoutSeconds: secondsSchema.positive().default(900),
    })
    .prefault({}),
  secrets: secretRulesSchema,
  outsideTurns: z.strictObject({ relay: off, secrets: off, push: off }).prefault({}),
  services: serviceDefinitionsSchema.default({}),
  serviceTools: z.boolean().default(true),
  onCommitted: functionSchema<OnCommitted>().optional(),
  awakeSeconds: secondsSchema.default(60),
  warmComputerSeconds: secondsSchema.default(300),
  maxWarmComputers: z.int().min(0).default(32),
  warmMemoryShare: z.number().min(0).max(1).default(0.5),
  checkpoints: checkpointLimitsSchema.extend({ store: storeSchema.optional() }).strict().prefault({}),
});

const commonSchema = sandboxOnly.extend({
  sandbox: sandboxSchema.optional(),
  apiKey: perRun(z.string().regex(/\S/, "must not be empty")),
  baseUrl: perRun(z.string().refine(isBaseUrl, "must begin with https:// or http://")),
  markdown: z.boolean().default(false),
  requireApproval: approvalRuleSchema,
  questions: z.boolean().default(false),
  choices: offeredChoicesSchema,
  keepUploads: z.boolean().default(false),
  cwd: z.string().min(1).optional(),
  env: z.record(z.string(), z.string().optional()).optional(),
});

const HOST_ONLY = ["cwd", "env", "keepUploads", "retries", "delayBetweenRetries", "exponentialBackoff"];
const RELAY_ONLY = ["modelOutageSeconds", "savepointSeconds"];
const ALWAYS_ON = ["requireNativeResume", "strictPersistence"];

/** @internal */
export interface HarnessOptions<Settings, Native> {
  base: ExternalAgentOptions<never>;
  common: z.output<typeof commonSchema>;
  tools: HostTools;
  /** What can travel to a guest. */
  settings: Settings;
  /** The harness's own option objects, which cannot. */
  native: Native;
  /** The pinned harness is not needed. */
  ownBinary?: boolean;
}

/** @internal */
export function refuse(subject: string, problem: string): never {
  throw new TurnholdError("invalid_settings", `${subject}: ${problem}`);
}

/** Among Claude's `tools`, names choose its built-in ones. A list of host tools alone leaves it all of those. */
function sortTools(
  subject: string,
  options: { tools?: unknown },
  settings: z.ZodObject,
): { tools: HostTools; builtIn: unknown[] | undefined } {
  const all = parse(z.array(z.unknown()).optional(), options.tools, "invalid_settings", `${subject}: tools`);
  const names = "tools" in settings.shape ? all?.filter((item) => typeof item === "string") : undefined;
  const hosted = (all ?? []).filter((item) => !names?.includes(item as string));
  return {
    tools: new HostTools(hosted as Tool[], subject),
    builtIn: names?.length || hosted.length === 0 ? names : undefined,
  };
}

/** @internal Sorts an agent's options by where they go, and refuses by name those that would have no effect. */
export function parseHarnessOptions<Settings extends z.ZodObject, Native extends z.ZodObject>(
  subject: string,
  options: object,
  schemas: { settings: Settings; native: Native },
): HarnessOptions<z.output<Settings>, z.output<Native>> {
  const { tools, builtIn } = sortTools(subject, options, schemas.settings);
  const given = Object.entries({ ...options, tools: builtIn }).filter(([, value]) => value !== undefined);
  const names = given.map(([name]) => name);
  const partFor = ({ shape }: z.ZodObject): object => Object.fromEntries(given.filter(([name]) => name in shape));
  const refuseAny = (found: string[], problem: string): void => {
    if (found.length > 0) refuse(subject, `${found.join(", ")}: ${problem}`);
  };

  const known = [agentOptionsSchema, commonSchema, schemas.settings, schemas.native];
  refuseAny(
    names.filter((name) => !known.some(({ shape }) => Object.hasOwn(shape, name))),
    "no such option.",
  );
  const common = parse(commonSchema, partFor(commonSchema), "invalid_settings", subject);
  if (common.sandbox) {
    const hostOnly = names.filter((name) => HOST_ONLY.includes(name) || name in schemas.native.shape);
    refuseAny(hostOnly, "host only, and cannot be used with a sandbox. Remove that, or remove sandbox.");
    refuseAny(
      given.filter(([name, value]) => ALWAYS_ON.includes(name) && !value).map(([name]) => name),
      "always on in a sandbox.",
    );
    if (common.credentials === "direct" && !common.sandbox.provider.hasNetwork) {
      refuse(
        subject,
        'credentials: "direct" needs a sandbox with a network, such as new DockerSandbox({ network: "isolated" }).',
      );
    }
    if (common.credentials === "direct" && common.maxTokens)
      refuse(subject, 'maxTokens is counted by the relay, which credentials: "direct" bypasses.');
    if (common.credentials === "direct") {
      const relayOnly = names.filter((name) => RELAY_ONLY.includes(name));
      refuseAny(relayOnly, 'needs the relay, which credentials: "direct" bypasses. Remove one of the two.');
    }
    if (names.includes("modelOutageSeconds") && names.includes("modelRetries")) refuse(subject, BOTH_RETRY_OPTIONS);
    if (common.secrets.length > 0 && common.sandbox.provider.hasNetwork) {
      const remedy = "Use a Docker or local sandbox with network: { allow }, or a host tool for what needs the secret.";
      refuse(subject, `secrets are added by the proxy, which a sandbox that has a network does not use. ${remedy}`);
    }
    if (common.outsideTurns.push && !common.workspaces.allowPush)
      refuse(subject, "outsideTurns.push allows the refs of workspaces.allowPush, and there is no such rule. Add one.");
    if (common.workspaces.setupNetwork && common.sandbox.provider.hasNetwork) {
      refuse(subject, "workspaces.setupNetwork cannot hold in a sandbox that has a network. Remove one of the two.");
    }
  } else {
    refuseAny(
      names.filter((name) => name in sandboxOnly.shape),
      "has no effect without a sandbox. Add one, or remove that.",
    );
  }
  if (typeof common.baseUrl === "function" && common.apiKey === undefined) {
    refuse(subject, "a baseUrl function needs an apiKey too, or the operator's key would go wherever it points.");
  }
  const strict = common.sandbox && { requireNativeResume: true, strictPersistence: true };
  return {
    base: { ...partFor(agentOptionsSchema), ...strict },
    common,
    tools,
    settings: parse(schemas.settings, partFor(schemas.settings), "invalid_settings", subject),
    native: parse(schemas.native, partFor(schemas.native), "invalid_settings", subject),
  };
}
