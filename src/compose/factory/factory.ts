import type { z } from "zod";
import type { Component } from "../../agents/component.js";
import type { PostgresDb } from "../../agents/postgres-db.js";
import type { CheckpointStore } from "../../checkpoint/store.js";
import { parse } from "../../core/parse.js";
import type { ComponentType } from "../../core/run.js";
import type { Sandbox } from "../../sandbox/sandbox.js";
import type { ComponentSource } from "../source.js";
import type { FactoryContext } from "./context.js";
import { FactorySource, factoryOptionsSchema } from "./source.js";

/**
 * @example
 * const options: FactoryOptions = { id: "coder", sandboxes: [sandbox], factory: () => new ClaudeAgent({ sandbox }) };
 */
export interface FactoryOptions<Input = Record<string, unknown>, Type extends ComponentType = ComponentType> {
  /** What is built runs under this id, whatever its own is. */
  id: string;
  name?: string;
  description?: string;
  /** Default: the server's. */
  db?: PostgresDb;
  /** Checks a request's `factory_input`. Without it, any JSON object is passed on. */
  inputSchema?: z.ZodType<Input>;
  /**
   * Called when a run is accepted, and again by the replica that takes it, for each attempt. It must build the same
   * from the same context. To refuse, throw a `TurnholdError` with the code `permission_denied` or `invalid_request`.
   */
  factory(context: FactoryContext<Input>): Component<unknown, Type> | Promise<Component<unknown, Type>>;
  /** Those that its agents use. They are checked when the server starts, and swept from then on, not from first use. */
  sandboxes?: readonly Sandbox[];
  /** The same for the stores, other than Postgres, that its agents keep checkpoints in. */
  checkpointStores?: readonly CheckpointStore[];
}

/** Builds a component for each run. A server lists it beside the components that are defined once. */
abstract class Factory<Input, Type extends ComponentType> {
  readonly type: Type;
  readonly id: string;
  readonly #source: FactorySource;

  protected constructor(type: Type, options: FactoryOptions<Input, Type>) {
    const settings = parse(factoryOptionsSchema, options, "invalid_settings", new.target.name);
    this.type = type;
    this.id = settings.id;
    this.#source = new FactorySource(type, settings);
  }

  /** @internal */
  static findSource(value: unknown): ComponentSource | undefined {
    return value instanceof Factory && #source in value ? value.#source : undefined;
  }
}

/** @internal */
export const sourceOf = Factory.findSource;

/**
 * Builds an agent for each run, from the request's `factory_input` and the caller's verified claims.
 *
 * @example
 * const coder = new AgentFactory({
 *   id: "coder",
 *   inputSchema: z.object({ language: z.enum(["Go", "Rust"]) }),
 *   sandboxes: [sandbox],
 *   factory: ({ input, trusted }) =>
 *     new ClaudeAgent({ sandbox, instructions: `Write ${input.language}.`, maxTurns: trusted.claims.paid ? 200 : 20 }),
 * });
 * await new AgentServer({ db, agents: [coder], jwt }).listen();
 */
export class AgentFactory<Input = Record<string, unknown>> extends Factory<Input, "agent"> {
  constructor(options: FactoryOptions<Input, "agent">) {
    super("agent", options);
  }
}

/**
 * Builds a team for each run, as {@link AgentFactory} does an agent.
 *
 * @example
 * const dev = new TeamFactory({
 *   id: "dev",
 *   factory: ({ trusted }) => new Team({ id: "dev", model, members: trusted.admin ? [coder, reviewer] : [reviewer] }),
 * });
 */
export class TeamFactory<Input = Record<string, unknown>> extends Factory<Input, "team"> {
  constructor(options: FactoryOptions<Input, "team">) {
    super("team", options);
  }
}

/**
 * Builds a workflow for each run, as {@link AgentFactory} does an agent.
 *
 * @example
 * const ship = new WorkflowFactory({
 *   id: "ship",
 *   factory: ({ input }) => new Workflow({ id: "ship", steps: [{ name: "work", run: input.fix ? coder : reviewer }] }),
 * });
 */
export class WorkflowFactory<Input = Record<string, unknown>> extends Factory<Input, "workflow"> {
  constructor(options: FactoryOptions<Input, "workflow">) {
    super("workflow", options);
  }
}
