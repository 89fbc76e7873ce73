import { createHash } from "node:crypto";
import { resolve } from "node:path";
import { limitsOf } from "../../checkpoint/checkpoints.js";
import { dependenciesOf } from "../../computers/dependencies.js";
import { TurnholdError } from "../../core/errors.js";
import type { Harness, HarnessPlace } from "../../harness/harness.js";
import { requireHarness } from "../../harness/installation.js";
import type { HarnessSettings } from "../../harness/settings.js";
import type { TurnRequest } from "../../harness/turn.js";
import type { Attempt } from "../../queue/attempt.js";
import type { Expectation } from "../../turn/expectation.js";
import type { Turn, TurnAnswer } from "../../turn/external-turn.js";
import { ToolApprovals } from "../../turn/tool-approvals.js";
import { ExternalAgent } from "../external-agent.js";
import { AgentFiles } from "../files/agent-files.js";
import { runnerOf } from "../runner.js";
import type { AgentSession } from "../session.js";
import { Coordinator } from "./coordinator.js";
import { KEY_VARIABLES, resolveAccess, resolveGitToken } from "./credentials.js";
import { resolveGitIdentity } from "./git-identity.js";
import { withUploads } from "./host-uploads.js";
import type { HarnessOptions } from "./options.js";

const MARKDOWN = "Format your answers in Markdown.";

const MAKERS = {
  claude: { framework: "claude-agent-sdk", modelProvider: "Anthropic" },
  codex: { framework: "codex", modelProvider: "OpenAI" },
};

/** What `ClaudeAgent` and `CodexAgent` share: the same adapter, in a computer or on the host. */
export abstract class HarnessAgent<Output = unknown> extends ExternalAgent<Output> {
  readonly #options: HarnessOptions<HarnessSettings, unknown>;
  readonly #onHost: (place: HarnessPlace) => Promise<Harness>;
  readonly #files: AgentFiles | undefined;
  #coordinator: Coordinator | undefined;

  /** @internal */
  protected constructor(
    options: HarnessOptions<HarnessSettings, unknown>,
    onHost: (place: HarnessPlace) => Promise<Harness>,
  ) {
    const { base, common, settings, tools } = options;
    super(base.id || base.name ? base : { ...base, id: settings.kind });
    const instructions =
      [settings.instructions, ...tools.instructions, common.markdown && MARKDOWN].filter(Boolean).join("\n\n") ||
      undefined;
    this.#options = { ...options, settings: { ...settings, instructions } };
    this.#onHost = onHost;

    const runner = runnerOf(this);
    this.#files = common.sandbox && new AgentFiles(runner, common);
    const described = { ...MAKERS[settings.kind], model: settings.model };
    runner.workplace = common.sandbox
      ? {
          ...described,
          sandboxed: true,
          needs: dependenciesOf(common.sandbox.provider, common.checkpoints.store),
          intake: {
            limits: limitsOf(common.checkpoints),
            allowRepository: common.workspaces.allowRepository,
          },
          execute: (attempt, expectation) => this.#runInSandbox(attempt, expectation),
          check: () => this.coordinator.check(),
          watch: async () => void (await Promise.all([this.coordinator.watch(), this.#files?.start()])),
          tidy: () => this.coordinator.tidy(),
        }
      : {
          ...runner.workplace,
          ...described,
          check: async () => void (options.ownBinary || requireHarness(settings.kind)),
        };
  }

  /** A session's files, diffs and outputs, and its fork and rewind. With `userId`, another user's is as good as none. */
  session(sessionId: string, options?: { userId?: string }): AgentSession {
    if (this.#files) return this.#files.session(sessionId, options);
    throw new TurnholdError(
      "invalid_settings",
      `Agent "${this.id}" has no sandbox, so its sessions have no checkpoints. Add one.`,
    );
  }

  /** Looks after the computers of an agent that has a sandbox. */
  get coordinator(): Coordinator {
    const { common, settings } = this.#options;
    const { sandbox, credentials, relay, warmComputerSeconds, maxWarmComputers, warmMemoryShare, checkpoints } = common;
    if (!sandbox) {
      throw new TurnholdError(
        "invalid_settings",
        `Agent "${this.id}" has no sandbox, so it has no computers to coordinate.`,
      );
    }
    const { provider } = sandbox;
    const { gitToken, setupNetwork, setupTimeoutSeconds } = common.workspaces;
    const shape = JSON.stringify([
      provider.kind,
      provider.configuration,
      settings,
      credentials,
      relay,
      checkpoints.store?.location,
      this.#options.tools.specs,
    ]);
    this.#coordinator ??= new Coordinator(runnerOf(this).db, {
      agentId: this.id,
      provider,
      harness: settings.kind,
      configuration: createHash("sha256").update(shape).digest("hex"),
      warmSeconds: warmComputerSeconds,
      maxWarmComputers,
      warmMemoryShare,
      checkpoints,
      settings,
      credentials,
      relay,
      announce: common.onCommitted !== undefined,
      maxTokens: common.maxTokens,
      gitIdentity: (context) => resolveGitIdentity(common.gitIdentity, context),
      workspaces: {
        gitToken: (url, context) => resolveGitToken(gitToken, url, context),
        setupEgress: setupNetwork?.allow ?? provider.egress,
        setupTimeoutSeconds,
      },
      maxToolOutputBytes: runnerOf(this).settings.maxToolOutputBytes,
    });
    return this.#coordinator;
  }

  async #runInSandbox(attempt: Attempt, expectation: Expectation): Promise<void> {
    const { common, settings } = this.#options;
    await this.#files?.start();
    const { input, operation } = attempt.claim.request;
    if (operation) return this.coordinator.runOperation(attempt, operation);
    const { secret, baseUrl } = await resolveAccess(settings.kind, common, attempt.context, process.env);
    if (!secret) {
      const remedy = `Set ${KEY_VARIABLES[settings.kind].join(" or ")}, or give the agent an apiKey.`;
      throw new TurnholdError("credentials_missing", `Agent "${this.id}" has no key for its model. ${remedy}`);
    }
    const request = { ...this.#toolRequest(attempt), prompt: input, outputSchema: expectation.outputSchema };
    const host = this.#gatekeeper(attempt, settings.kind === "claude");
    await this.coordinator.runTurn(attempt, { request, access: { secret, baseUrl }, host }, expectation.accept);
  }

  protected async runTurn(turn: Turn): Promise<TurnAnswer> {
    const { common, settings } = this.#options;
    const { prompt, nativeId, outputSchema, emit, attempt } = turn;
    const cwd = resolve(common.cwd ?? ".");
    // With no key of the agent's own, the harness finds the operator's key or login as it would in a terminal.
    const access = await resolveAccess(settings.kind, common, attempt.context, {});
    const request = {
      ...this.#toolRequest(attempt),
      settings,
      access,
      prompt,
      nativeId,
      outputSchema,
      providerTools: true,
    };
    const harness = await this.#onHost({ sandboxed: false, cwd, env: { ...process.env, ...common.env } });
    try {
      // Without a checkpoint to come back to, either harness waits for an approval alive.
      return await withUploads(turn, { cwd, keep: common.keepUploads }, (attachments) =>
        harness.turn({ ...request, attachments }, emit, turn.signal, this.#gatekeeper(attempt, false)),
      );
    } finally {
      await harness.close();
    }
  }

  #toolRequest({ claim }: Attempt): Pick<TurnRequest, "hostTools" | "approvals"> {
    const { common, tools } = this.#options;
    const { requireApproval: rule } = common;
    const hasRule = tools.mayNeedApproval || (Array.isArray(rule) ? rule.length > 0 : rule !== false);
    // The rule may have been dropped since the run paused. A denial must hold all the same.
    return { hostTools: tools.specs, approvals: hasRule || claim.answers !== null };
  }

  #gatekeeper(attempt: Attempt, defers: boolean): ToolApprovals {
    const { common, tools } = this.#options;
    return new ToolApprovals(attempt, { tools, rule: common.requireApproval, defers });
  }
}
