import { createHash } from "node:crypto";
import { resolve } from "node:path";
import { Coordinator } from "../coordinator/coordinator.js";
import type { Harness, HarnessPlace } from "../harness/harness.js";
import { TurnholdError } from "../protocol/errors.js";
import { requireHarness } from "../protocol/installation.js";
import type { HarnessSettings } from "../protocol/settings.js";
import type { Attempt } from "../runs/attempt.js";
import { runnerOf } from "./agent-runner.js";
import { KEY_VARIABLES, resolveAccess } from "./credentials.js";
import type { Expectation } from "./expectation.js";
import { ExternalAgent } from "./external-agent.js";
import type { HarnessOptions } from "./harness-options.js";
import type { Turn, TurnAnswer } from "./turn.js";

const MARKDOWN = "Format your answers in Markdown.";

const MAKERS = {
  claude: { framework: "claude-agent-sdk", modelProvider: "Anthropic" },
  codex: { framework: "codex", modelProvider: "OpenAI" },
};

/** What `ClaudeAgent` and `CodexAgent` share: the same adapter, in a computer or on the host. */
export abstract class HarnessAgent<Output = unknown> extends ExternalAgent<Output> {
  readonly #options: HarnessOptions<HarnessSettings, unknown>;
  readonly #onHost: (place: HarnessPlace) => Promise<Harness>;
  #coordinator: Coordinator | undefined;

  /** @internal */
  protected constructor(
    options: HarnessOptions<HarnessSettings, unknown>,
    onHost: (place: HarnessPlace) => Promise<Harness>,
  ) {
    const { base, common, settings } = options;
    super(base.id || base.name ? base : { ...base, id: settings.kind });
    const instructions = [settings.instructions, common.markdown && MARKDOWN].filter(Boolean).join("\n\n") || undefined;
    this.#options = { ...options, settings: { ...settings, instructions } };
    this.#onHost = onHost;

    const runner = runnerOf(this);
    const described = { ...MAKERS[settings.kind], model: settings.model };
    runner.workplace = common.sandbox
      ? {
          ...described,
          sandboxed: true,
          execute: (attempt, expectation) => this.#runInSandbox(attempt, expectation),
          check: () => this.coordinator.check(),
          watch: () => this.coordinator.watch(),
          tidy: () => this.coordinator.tidy(),
        }
      : {
          ...runner.workplace,
          ...described,
          check: async () => void (options.ownBinary || requireHarness(settings.kind)),
        };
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
    const shape = JSON.stringify([provider.kind, provider.configuration, settings, credentials, relay]);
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
      maxToolOutputBytes: runnerOf(this).settings.maxToolOutputBytes,
    });
    return this.#coordinator;
  }

  async #runInSandbox(attempt: Attempt, expectation: Expectation): Promise<void> {
    const { common, settings } = this.#options;
    const { secret, baseUrl } = await resolveAccess(settings.kind, common, attempt.context, process.env);
    if (!secret) {
      const remedy = `Set ${KEY_VARIABLES[settings.kind].join(" or ")}, or give the agent an apiKey.`;
      throw new TurnholdError("credentials_missing", `Agent "${this.id}" has no key for its model. ${remedy}`);
    }
    const prompt = {
      text: attempt.claim.request.input,
      outputSchema: expectation.outputSchema,
      access: { secret, baseUrl },
    };
    await this.coordinator.runTurn(attempt, prompt, expectation.accept);
  }

  protected async runTurn(turn: Turn): Promise<TurnAnswer> {
    const { common, settings } = this.#options;
    const { prompt, nativeId, outputSchema, emit, ...context } = turn;
    const cwd = resolve(common.cwd ?? ".");
    // With no key of the agent's own, the harness finds the operator's key or login as it would in a terminal.
    const access = await resolveAccess(settings.kind, common, context, {});
    const harness = await this.#onHost({ sandboxed: false, cwd, env: { ...process.env, ...common.env } });
    try {
      return await harness.turn(
        { settings, access, prompt, nativeId, outputSchema, providerTools: true },
        emit,
        context.signal,
      );
    } finally {
      await harness.close();
    }
  }
}
