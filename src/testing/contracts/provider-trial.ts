import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { hasCode } from "../../core/errors.js";
import type { Computer } from "../../sandbox/computer.js";
import { type ComputerIdentity, type ComputerStatus, computerIdOf, type Provider } from "../../sandbox/provider.js";
import type { Sandbox } from "../../sandbox/sandbox.js";

/** Two sandboxes with the same settings, as two replicas have, and the computers that one claim has named in them. */
export class ProviderTrial {
  readonly name: ComputerIdentity = { namespace: randomUUID(), agentId: "coder", sessionId: "s1", generation: 1 };
  readonly id = computerIdOf(this.name);
  readonly provider: Provider;
  readonly #ids = new Set([this.id]);
  #computer: Computer | undefined;

  constructor(
    readonly sandbox: Sandbox,
    readonly other: Sandbox,
  ) {
    assert.ok(sandbox?.provider && sandbox !== other, "testProvider needs a function that makes a new Sandbox");
    this.provider = sandbox.provider;
  }

  named(changes: Partial<ComputerIdentity>): { name: ComputerIdentity; id: string } {
    const name = { ...this.name, ...changes };
    this.#ids.add(computerIdOf(name));
    return { name, id: computerIdOf(name) };
  }

  async start(name = this.name): Promise<Computer> {
    this.#computer = await this.sandbox.create(name);
    return this.#computer;
  }

  /** The output of a command that has to succeed, in the computer that was started last. */
  async run(command: string): Promise<string> {
    const result = await this.#computer?.exec(command, { timeoutSeconds: 60 });
    assert.ok(result?.exitCode === 0, `"${command}" failed: ${JSON.stringify(result)}`);
    return result.stdout;
  }

  /** Holds for a provider that cannot list. */
  async assertListed(expected: ComputerStatus[]): Promise<void> {
    const listed = await this.other.list(this.name.namespace).catch((error: unknown) => {
      if (this.provider.list || !hasCode(error, "invalid_request")) throw error;
      return expected;
    });
    assert.deepEqual(new Set(listed), new Set(expected));
  }

  /** Through both, since either may hold the stream. */
  async cleanUp(): Promise<void> {
    for (const sandbox of [this.sandbox, this.other])
      await Promise.all([...this.#ids].map((id) => sandbox.destroy(id)));
  }
}
