import { TurnholdError } from "../core/errors.js";
import { parse } from "../core/parse.js";
import type { Turn, TurnAnswer } from "../turn/external-turn.js";
import { runOnHost } from "../turn/host-turn.js";
import { agentOptionsSchema, type ExternalAgentOptions } from "./agent-options.js";
import { Component } from "./component.js";

/**
 * An agent that keeps its own conversation, given sessions, ordered runs, stored events and cancellation.
 * Extend it to put an agent of your own on the host, behind the same API as `ClaudeAgent`.
 *
 * @example
 * class Shouter extends ExternalAgent {
 *   protected async runTurn({ prompt, emit }: Turn): Promise<TurnAnswer> {
 *     await emit({ type: "text", text: prompt.toUpperCase() });
 *     return { content: prompt.toUpperCase() };
 *   }
 * }
 * const run = await new Shouter({ id: "shouter", db }).run("hello");
 */
export abstract class ExternalAgent<Output = unknown> extends Component<Output, "agent"> {
  constructor(options: ExternalAgentOptions<Output>) {
    const settings = parse(agentOptionsSchema, options, "invalid_settings", new.target.name);
    if ("sandbox" in options && options.sandbox !== undefined) {
      const message = `${new.target.name} runs on the host only. Remove sandbox, or use ClaudeAgent or CodexAgent.`;
      throw new TurnholdError("invalid_settings", message);
    }
    const host = { requireNativeResume: settings.requireNativeResume, runTurn: (turn: Turn) => this.runTurn(turn) };
    super("agent", settings, {
      info: { framework: "external" },
      contained: false,
      serial: true,
      execute: (attempt, output) => runOnHost(attempt, host, output),
    });
  }

  /**
   * Does one turn's work, and stops when `turn.signal` aborts. If the conversation `turn.nativeId` is gone, throw a
   * `TurnholdError` with the code `native_state_missing`: `requireNativeResume` decides what follows.
   */
  protected abstract runTurn(turn: Turn): Promise<TurnAnswer>;
}
