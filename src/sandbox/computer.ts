import { z } from "zod";
import { NO_LIMITS } from "../checkpoint/format/object.js";
import { TurnholdError } from "../core/errors.js";
import { parse } from "../core/parse.js";
import type { HelloCall } from "../guest/protocol/messages.js";
import { GuestClient } from "./guest-client.js";
import { GuestStream } from "./guest-stream.js";
import {
  type ComputerControl,
  type ComputerIdentity,
  computerIdOf,
  type GuestLink,
  type Provider,
} from "./provider.js";

export interface ExecOptions {
  /** Relative to /workspace, which is the default. */
  cwd?: string;
  /** Added to the computer's environment. */
  env?: Record<string, string>;
  stdin?: string | Uint8Array;
  /** Kills the command, and its process group, after this long. Default: never. */
  timeoutSeconds?: number;
  /** How much of each output is kept. Default 16 MiB. */
  maxOutputBytes?: number;
  /** Kills the command and rejects with the signal's reason. */
  signal?: AbortSignal;
}

/**
 * @example
 * const { exitCode, stdout } = await computer.exec("npm test", { timeoutSeconds: 600 });
 */
export interface ExecResult<Output = string> {
  /** 128 plus the signal's number if a signal ended the command. */
  exitCode: number;
  stdout: Output;
  stderr: Output;
  timedOut: boolean;
  /** Whether an output was longer than `maxOutputBytes`. */
  truncated: boolean;
}

const word = z.string().refine((text) => !text.includes("\0"), "must not contain NUL");

const execSchema = z.strictObject({
  command: z.union([word.transform((line) => ["/bin/sh", "-c", line]), z.tuple([word.min(1)], word)]),
  cwd: word.optional(),
  env: z.record(word, word).optional(),
  stdin: z.union([z.string(), z.instanceof(Uint8Array)]).default(""),
  timeoutSeconds: z.number().positive().max(2_000_000).optional(),
  maxOutputBytes: z
    .int()
    .min(0)
    .max(128 * 2 ** 20)
    .default(16 * 2 ** 20),
  encoding: z.literal("buffer").optional(),
  signal: z.instanceof(AbortSignal).optional(),
});

/**
 * A running computer. It belongs to the process that created it, and ends with that process at the latest.
 *
 * @example
 * await using computer = await sandbox.create({ sessionId: "s1" });
 * const { stdout } = await computer.exec("echo hello > a.txt && cat a.txt");
 */
export class Computer implements AsyncDisposable {
  readonly id: string;
  /** @internal */
  readonly guest: GuestClient;
  readonly #control: ComputerControl;
  readonly #link: GuestLink;
  readonly #stream: GuestStream;
  /** The engine's answer to the last `wake`, which a pause must not overtake. Never rejects. */
  #waking: Promise<unknown> | undefined;

  private constructor(id: string, provider: Provider, link: GuestLink) {
    this.id = id;
    this.#link = link;
    this.#stream = new GuestStream(link);
    this.guest = new GuestClient(this.#stream);
    this.#control = link.control ?? {
      pause: (signal) => provider.pause(id, signal),
      resume: (signal) => provider.resume(id, signal),
      destroy: (signal) => provider.destroy(id, signal),
    };
  }

  /** @internal Creates and connects. The guest may still be starting: its first answer says that it is up. */
  static async start(provider: Provider, identity: ComputerIdentity, signal?: AbortSignal): Promise<Computer> {
    const id = computerIdOf(identity);
    // Not abortable: a creation that was given up on could still land, after the removal that was meant to undo it.
    await provider.create(identity);
    return new Computer(id, provider, await provider.connect(id, signal));
  }

  /** @internal Resolves once the computer can no longer be used. */
  get closed(): Promise<unknown> {
    return this.#stream.closed;
  }

  /** @internal Whether it is too near the end of its lifetime to begin a turn. */
  get aging(): boolean {
    return this.#link.aging ?? false;
  }

  /** Runs a shell line, or a program with its arguments, as uid 1000. A command is never run twice. */
  exec(command: string | string[], options?: ExecOptions): Promise<ExecResult>;
  exec(command: string | string[], options: ExecOptions & { encoding: "buffer" }): Promise<ExecResult<Buffer>>;
  async exec(command: string | string[], options?: ExecOptions): Promise<ExecResult<string | Buffer>> {
    const call = parse(execSchema, { ...options, command }, "invalid_request", "Cannot run this command");
    this.#refuseWhilePaused();
    const reply = await this.guest.exec(
      {
        argv: call.command,
        cwd: call.cwd,
        env: call.env,
        stdin: Buffer.from(call.stdin).toString("base64"),
        timeoutMs: call.timeoutSeconds && call.timeoutSeconds * 1000,
        maxOutputBytes: call.maxOutputBytes,
      },
      call.signal,
    );
    const decode = (output: string): string | Buffer => {
      const bytes = Buffer.from(output, "base64");
      return call.encoding ? bytes : bytes.toString();
    };
    return { ...reply, stdout: decode(reply.stdout), stderr: decode(reply.stderr) };
  }

  /**
   * Ends all commands still running, and yields a self-contained checkpoint of /workspace, HOME and the conversation.
   *
   * @example
   * await pipeline(computer.capture(), createWriteStream("s1.checkpoint"));
   */
  async *capture(options?: { signal?: AbortSignal }): AsyncIterable<Uint8Array> {
    this.#refuseWhilePaused();
    // A computer's own size bounds what it can hold.
    yield* this.guest.capture({ full: true, limits: { workspace: NO_LIMITS, home: NO_LIMITS } }, options?.signal);
  }

  /**
   * Ends all commands still running, and replaces the computer's files with what {@link capture} gave.
   *
   * @example
   * await computer.restore(createReadStream("s1.checkpoint"));
   */
  async restore(checkpoint: Uint8Array | AsyncIterable<Uint8Array>, options?: { signal?: AbortSignal }): Promise<void> {
    this.#refuseWhilePaused();
    await this.guest.restore(checkpoint instanceof Uint8Array ? [checkpoint] : checkpoint, options?.signal);
  }

  /** Freezes every process. Resolves false where the engine cannot do that; the computer then runs on. */
  async pause(options?: { signal?: AbortSignal }): Promise<boolean> {
    await this.#waking;
    this.#stream.paused = await this.#control.pause(options?.signal);
    return this.#stream.paused;
  }

  async resume(options?: { signal?: AbortSignal }): Promise<void> {
    await this.#control.resume(options?.signal);
    this.#stream.paused = false;
  }

  /** @internal Resumes, and resolves once the guest has answered. Docker's own answer comes some milliseconds later. */
  async wake(hello: HelloCall, signal: AbortSignal): Promise<void> {
    const resuming = this.resume({ signal });
    this.#waking = resuming.catch(() => {});
    if (!this.#link.thawsAtOnce) await resuming;
    const answer = this.guest.hello(hello, signal);
    await Promise.race([answer, resuming.then(() => answer)]);
    this.#stream.paused = false;
  }

  /** Removes the computer with its files and processes. Safe to repeat. */
  async destroy(options?: { signal?: AbortSignal }): Promise<void> {
    this.#stream.close(new TurnholdError("computer_lost", "This computer was destroyed. Create another."));
    this.#stream.paused = false;
    await this.#control.destroy(options?.signal);
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.destroy();
  }

  #refuseWhilePaused(): void {
    if (this.#stream.paused) throw new TurnholdError("computer_busy", "This computer is paused. Call resume() first.");
  }
}
