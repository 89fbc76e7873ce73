import { dependenciesOf } from "../../computers/dependencies.js";
import type { PreparedEnvironment } from "../../core/environment.js";
import { TurnholdError } from "../../core/errors.js";
import { parse } from "../../core/parse.js";
import { HARNESSES, type HarnessSettings } from "../../harness/definitions.js";
import { requireHarness } from "../../harness/installation.js";
import type { Sandbox } from "../../sandbox/sandbox.js";
import type { CommitCaller } from "../../sessions/commit-caller.js";
import { executeInSandbox } from "../../turn/execute.js";
import { type HostAgent, runOnHost } from "../../turn/host-turn.js";
import type { HarnessSetup, SandboxedAgent } from "../../turn/sandboxed-agent.js";
import { agentOptionsSchema } from "../agent-options.js";
import { Component, runnerOf } from "../component.js";
import {
  dropEnvironmentOf,
  type EnvironmentListOptions,
  environmentsOf,
  type PrepareOptions,
  prepareEnvironment,
} from "../environments.js";
import { startCommitHook } from "../files/commit.js";
import { sessionHostOf } from "../files/host.js";
import { checkInfrastructure, watchInfrastructure } from "../infrastructure.js";
import type { WorkspaceOption } from "../inputs/workspace-option.js";
import type { RunnerOptions } from "../runner.js";
import { AgentSession } from "../session.js";
import { Coordinator } from "./coordinator.js";
import { sandboxedAgent } from "./in-sandbox.js";
import { runHarnessOnHost } from "./on-host.js";
import type { HarnessOptions } from "./options.js";

const MARKDOWN = "Format your answers in Markdown.";

/** What `ClaudeAgent` and `CodexAgent` share: the same adapter, in a computer or on the host. */
export abstract class HarnessAgent<Output = unknown> extends Component<Output, "agent"> {
  readonly #options: HarnessOptions<HarnessSettings, unknown>;
  readonly #harness: HarnessSetup;
  #sandboxed: SandboxedAgent | undefined;
  #commitCaller: CommitCaller | undefined;

  /** @internal */
  protected constructor(options: HarnessOptions<HarnessSettings, object>) {
    const { base, common, settings, tools } = options;
    const { sandbox, checkpoints } = common;
    const named = base.id || base.name ? base : { ...base, id: settings.kind };
    const parsed = parse(agentOptionsSchema, named, "invalid_settings", new.target.name);
    const told = [settings.instructions, ...tools.instructions, common.markdown && MARKDOWN];
    const instructions = told.filter(Boolean).join("\n\n") || undefined;
    const { requireApproval, questions, choices } = common;
    const harness = { settings: { ...settings, instructions }, tools, requireApproval, questions };
    const { framework, modelProvider, effort, package: pinned } = HARNESSES[settings.kind];
    const maxTokens =
      sandbox && common.credentials === "relay" ? (common.maxTokens ?? Number.POSITIVE_INFINITY) : undefined;
    const shared = {
      info: { framework, modelProvider, model: settings.model, choices, steerable: true },
      supports: { model: true, effort: effort.levels, mode: true, maxTokens, instructions: true },
      serial: true,
    };
    const inSandbox = (sandbox: Sandbox): RunnerOptions => {
      const uses = { sandboxes: [sandbox], checkpointStores: [checkpoints.store] };
      const { allowRepository, allowPush } = common.workspaces;
      return {
        ...shared,
        sandbox: {
          ...{ limits: checkpoints, allowRepository, allowPush, checkpoints },
          hasCommitHook: !!common.onCommitted,
          services: common.services,
        },
        inSandbox: () => this.#inSandbox(),
        contained: true,
        needs: dependenciesOf(sandbox.provider, checkpoints.store),
        execute: async (attempt, output) => executeInSandbox(attempt, await this.#start(), output),
        check: () => checkInfrastructure(runnerOf(this).db, uses, settings.kind),
        watch: async () => void (await Promise.all([this.#start(), watchInfrastructure(runnerOf(this).db, uses)])),
        tidy: async () => (await this.#inSandbox()).computers.tidy(),
      };
    };
    const host: HostAgent = {
      requireNativeResume: parsed.requireNativeResume,
      runTurn: (turn, attempt) => runHarnessOnHost(turn, attempt, harness, options),
    };
    const withoutSandbox: RunnerOptions = {
      ...shared,
      contained: false,
      execute: (attempt, output) => runOnHost(attempt, host, output),
      check: async () => void (options.ownBinary || requireHarness(pinned)),
    };
    super("agent", parsed, sandbox ? inSandbox(sandbox) : withoutSandbox);
    this.#options = options;
    this.#harness = harness;
  }

  /** A session's files, diffs and outputs, and its fork and rewind. With `userId`, another user's is as good as none. */
  session(sessionId: string, options?: { userId?: string }): AgentSession {
    this.#sandbox("its sessions have no checkpoints. Add one.");
    return new AgentSession(sessionHostOf(runnerOf(this)), sessionId, options);
  }

  /**
   * Builds the environment that sessions with this `workspace` and `cache: true` start from, unless there is a fresh one
   * at the ref's commit. A `ref` here is trusted: its set-up reaches every session of the scope.
   *
   * @example
   * await coder.prepare({ repository, setup: "npm ci" }, { userId: "ada" });
   */
  prepare(workspace: WorkspaceOption, options?: PrepareOptions): Promise<PreparedEnvironment> {
    return prepareEnvironment(runnerOf(this), workspace, { ...options, remote: false, wait: true });
  }

  /** Its prepared environments, the newest first. With `userId`, that user's own. */
  environments(options?: EnvironmentListOptions): Promise<PreparedEnvironment[]> {
    return environmentsOf(runnerOf(this), options);
  }

  /** The next session builds another. Those that have started from it keep their files. */
  dropEnvironment(environmentId: string, options?: { userId?: string }): Promise<void> {
    return dropEnvironmentOf(runnerOf(this), environmentId, options);
  }

  /** Looks after the computers of an agent that has a sandbox. */
  get coordinator(): Coordinator {
    this.#sandbox();
    return new Coordinator(async () => (await this.#inSandbox()).computers);
  }

  #sandbox(otherwise = "it has no computers to coordinate."): Sandbox {
    const { sandbox } = this.#options.common;
    if (sandbox) return sandbox;
    throw new TurnholdError("invalid_settings", `Agent "${this.id}" has no sandbox, so ${otherwise}`);
  }

  async #inSandbox(): Promise<SandboxedAgent> {
    const runtime = await runnerOf(this).db.runtime();
    this.#sandboxed ??= sandboxedAgent(runtime, runnerOf(this), this.#sandbox(), this.#harness, this.#options.common);
    return this.#sandboxed;
  }

  /** The same in a process that executes its runs, and so also calls its hook. */
  async #start(): Promise<SandboxedAgent> {
    const [runner, hook] = [runnerOf(this), this.#options.common.onCommitted];
    if (hook) {
      const runtime = await runner.db.runtime();
      this.#commitCaller ??= startCommitHook(runtime, runner, hook);
    }
    return this.#inSandbox();
  }
}
