import { z } from "zod";
import { hasCode, TurnholdError } from "../core/errors.js";
import { idSchema } from "../core/ids.js";
import { parse } from "../core/parse.js";
import { completeProvider } from "./complete-provider.js";
import { Computer } from "./computer.js";
import {
  type ComputerIdentity,
  type ComputerStatus,
  computerIdOf,
  type Provider,
  type SandboxProvider,
} from "./provider.js";

/**
 * Names a computer that is used directly. The same name always means the same computer.
 *
 * @example
 * const name: ComputerName = { sessionId: "s1", namespace: "builds" };
 */
export interface ComputerName {
  sessionId: string;
  /** Default `"default"`. */
  agentId?: string;
  /** Default 1. */
  generation?: number;
  /** Default `"default"`, which no agent's sweep touches. */
  namespace?: string;
}

const DEFAULT_NAME = "default";

const nameSchema = z.strictObject({
  sessionId: idSchema,
  agentId: idSchema.default(DEFAULT_NAME),
  generation: z.int().min(0).default(1),
  namespace: idSchema.default(DEFAULT_NAME),
});

function identityOf(name: ComputerName): ComputerIdentity {
  return parse(nameSchema, name, "invalid_request", "Not the name of a computer");
}

/**
 * A source of isolated computers. Give one to an agent as `sandbox`, or use it directly. To run computers somewhere
 * else, extend it and pass a {@link SandboxProvider} to `super`.
 *
 * @example
 * const computer = await new DockerSandbox().create({ sessionId: "s1" });
 * await computer.exec(["node", "--version"]);
 * await computer.destroy();
 *
 * @example
 * class MachineSandbox extends Sandbox {
 *   constructor(url: string) {
 *     super(new MachineProvider(url));
 *   }
 * }
 */
export abstract class Sandbox {
  /** @internal */
  readonly provider: Provider;
  readonly #computers = new Map<string, Promise<Computer>>();

  /** Throws `invalid_settings`, and names each member of the provider that is missing or wrong. */
  protected constructor(provider: SandboxProvider) {
    this.provider = completeProvider(provider, new.target.name || "Sandbox");
  }

  /** Starts the computer of this name, or gives the one that this sandbox has already started. */
  async create(name: ComputerName, options?: { signal?: AbortSignal }): Promise<Computer> {
    const identity = identityOf(name);
    const id = computerIdOf(identity);
    const known = this.#computers.get(id);
    if (known) return known;
    const starting = this.#start(identity, options?.signal);
    const forget = (): boolean => this.#computers.get(id) === starting && this.#computers.delete(id);
    this.#computers.set(id, starting);
    starting.then((computer) => computer.closed).then(forget, forget);
    return starting;
  }

  /** Says whether the computer exists and in what state, whichever process created it. */
  async find(name: ComputerName, options?: { signal?: AbortSignal }): Promise<ComputerStatus | undefined> {
    return this.provider.find(computerIdOf(identityOf(name)), options?.signal);
  }

  /** All of a namespace's computers, whichever process created them. `AgentCoreSandbox` cannot list. */
  async list(namespace: string = DEFAULT_NAME, options?: { signal?: AbortSignal }): Promise<ComputerStatus[]> {
    if (this.provider.list) return this.provider.list(namespace, options?.signal);
    const message = `Computers on ${this.provider.kind} cannot be listed. Keep the names of those that you create.`;
    throw new TurnholdError("invalid_request", message);
  }

  /** Removes the computer of this name, or with this id, whichever process created it. Safe to repeat. */
  async destroy(computer: ComputerName | string, options?: { signal?: AbortSignal }): Promise<void> {
    const id = typeof computer === "string" ? computer : computerIdOf(identityOf(computer));
    const known = await this.#computers.get(id)?.catch(() => undefined);
    this.#computers.delete(id);
    await (known ? known.destroy(options) : this.provider.destroy(id, options?.signal));
  }

  async #start(identity: ComputerIdentity, signal?: AbortSignal): Promise<Computer> {
    const id = computerIdOf(identity);
    let computer: Computer | undefined;
    try {
      computer = await Computer.start(this.provider, identity, signal).catch(async (error: unknown) => {
        // A stopped computer has lost its files, and cannot be started again. Not looked for first: on AgentCore, to
        // look for a computer that is not there starts a microVM.
        if (!hasCode(error, "computer_lost", "computer_busy")) throw error;
        if ((await this.provider.find(id, signal).catch(() => undefined))?.state !== "stopped") throw error;
        await this.provider.destroy(id, signal);
        return Computer.start(this.provider, identity, signal);
      });
      await computer.guest.hello({}, signal);
      return computer;
    } catch (error) {
      // A busy computer is another process's. For the rest, the first error says more than a failed removal would.
      if (!hasCode(error, "computer_busy")) await (computer?.destroy() ?? this.provider.destroy(id)).catch(() => {});
      throw error;
    }
  }
}

/** @internal A sandbox that a user has given. */
export const sandboxSchema = z.custom<Sandbox>(
  (value) => value instanceof Sandbox,
  "must be a sandbox, such as new DockerSandbox(), or of a class that extends Sandbox",
);
