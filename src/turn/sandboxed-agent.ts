import type { Checkpoints } from "../checkpoint/checkpoints.js";
import type { ComputerPool } from "../computers/pool.js";
import type { SessionComputer } from "../computers/session-computer.js";
import type { GitIdentity } from "../core/git-identity.js";
import type { OutagePolicy } from "../core/model-outage.js";
import type { RunContext } from "../core/run.js";
import type { SecretRule } from "../core/secret-rule.js";
import type { ServiceDefinitions } from "../core/service.js";
import type { RelayTurn } from "../gateway/relay.js";
import type { HarnessSettings } from "../harness/definitions.js";
import type { ModelAccess } from "../harness/turn.js";
import type { Attempt } from "../queue/attempt.js";
import type { Claim } from "../queue/claim.js";
import type { Executor } from "../queue/executor.js";
import type { Queue } from "../queue/queue.js";
import type { Provider } from "../sandbox/provider.js";
import type { ApprovalRule } from "./approval-rule.js";
import type { HostTools } from "./host-tools.js";

export type KeyedAccess = ModelAccess & Required<Pick<ModelAccess, "secret">>;

/** All that a turn needs of an agent that has a sandbox. */
export interface SandboxedAgent {
  provider: Provider;
  computers: ComputerPool;
  /** Its store waits out a short outage, so that a turn which has been paid for is not lost at its capture. */
  checkpoints: Checkpoints;
  harness: HarnessSetup;
  credentials: "relay" | "direct";
  relay: RelayTurn["allow"];
  maxTokens: number | undefined;
  /** Undefined where the harness does the retrying. */
  outagePolicy: Pick<OutagePolicy, "seconds" | "knownOrigins"> | undefined;
  savepointSeconds: number;
  /** It has an `onCommitted` hook. */
  announce: boolean;
  /** The hosts that the set-up command may reach, if the computer has no network. */
  setupEgress: readonly string[] | undefined;
  setupTimeoutSeconds: number;
  /** The age at which an environment is rebuilt. */
  maxAgeSeconds: number;
  /** With these three, a run has an environment built. */
  queue: Queue;
  executor: Executor;
  attendedBuilds: Set<string>;
  /** Undefined for the run's user. */
  cacheScope(context: RunContext): Promise<string | undefined>;
  modelAccess(context: RunContext): Promise<KeyedAccess>;
  gitIdentity(context: RunContext): Promise<GitIdentity | undefined>;
  gitToken(url: string, context: RunContext): Promise<string | undefined>;
  /** The operator's rules as they were given: they may throw, and only `true` allows. */
  allowRepository: ((url: string, context: RunContext) => boolean | Promise<boolean>) | undefined;
  allowPush: ((url: string, ref: string, context: RunContext) => boolean | Promise<boolean>) | undefined;
  secrets: readonly SecretRule[];
  /** What services, terminals and commands have of a turn's reach. */
  outsideTurns: Record<"relay" | "secrets" | "push", boolean>;
  /** Those that every session has. */
  services: ServiceDefinitions;
  /** Its model may start and stop services. */
  hasServiceTools: boolean;
}

/** What a harness is given, in a computer or on the host. */
export interface HarnessSetup {
  settings: HarnessSettings;
  tools: HostTools;
  requireApproval: ApprovalRule;
  questions: boolean;
}

/** A claimed run that has its computer. Each step of the turn takes this. */
export interface SandboxTurn {
  attempt: Attempt;
  agent: SandboxedAgent;
  computer: SessionComputer;
  /** What a new session's computer was restored from, if that is not yet what the session asks for. */
  adopted?: AdoptedEnvironment | undefined;
}

/** What opening a way out of a computer needs. Between runs, something else stands for the attempt. */
export interface ReachScope extends Pick<SandboxTurn, "agent" | "computer"> {
  attempt: Pick<Attempt, "context" | "signal" | "isPlanning"> & {
    claim: Pick<Claim, "workspace"> & { request: Pick<Claim["request"], "workspace"> };
    report: Pick<Attempt["report"], "announce" | "warn">;
    lease: Pick<Attempt["lease"], "confirm">;
  };
}

export interface AdoptedEnvironment {
  checkpointId: string;
  /** What the session's `ref` stands for. */
  target: { commit: string; branch?: string | undefined; defaultBranch?: string | undefined };
  hasSameCommit: boolean;
}
