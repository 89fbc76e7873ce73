import { type CheckpointOptions, Checkpoints } from "../../checkpoint/checkpoints.js";
import type { Database } from "../../db/database.js";
import { Queue } from "../../queue/queue.js";
import { CommitCaller } from "../../sessions/commit-caller.js";
import type { Runner } from "../runner.js";
import { AgentSession } from "../session.js";
import { commitOf, type OnCommitted } from "./commit.js";
import type { SessionHost } from "./host.js";

const byRunner = new WeakMap<Runner, AgentFiles>();

/** Undefined for an agent that has no sandbox. */
export const filesOf = (runner: Runner): AgentFiles | undefined => byRunner.get(runner);

/** A sandboxed agent's way to its sessions' files, and the caller of its `onCommitted`. */
export class AgentFiles {
  readonly #runner: Runner;
  readonly #checkpoints: CheckpointOptions;
  readonly #onCommitted: OnCommitted | undefined;
  #caller: CommitCaller | undefined;

  constructor(runner: Runner, options: { checkpoints: CheckpointOptions; onCommitted?: OnCommitted | undefined }) {
    this.#runner = runner;
    this.#checkpoints = options.checkpoints;
    this.#onCommitted = options.onCommitted;
    byRunner.set(runner, this);
  }

  get hasHook(): boolean {
    return this.#onCommitted !== undefined;
  }

  session(sessionId: string, options?: { userId?: string }): AgentSession {
    return new AgentSession(
      this.#host(() => this.#runner.db.open()),
      sessionId,
      options,
    );
  }

  /** Begins making the hook's calls, among them those that an earlier process left. Safe to repeat. */
  async start(): Promise<void> {
    const hook = this.#onCommitted;
    if (!hook || this.#caller) return;
    const { db: owner, component } = this.#runner;
    const queue = await Queue.of(owner);
    // The open database itself: its owner refuses new work while it closes, and closing waits for the hook.
    const host = this.#host(async () => queue.db);
    this.#caller ??= new CommitCaller(owner, queue, component.id, async (call, signal) => {
      const commit = await commitOf(host, call, signal);
      if (commit) await hook(commit);
    });
  }

  #host(open: () => Promise<Database>): SessionHost {
    return {
      agentId: this.#runner.component.id,
      open: () => open().then((db) => ({ db, checkpoints: new Checkpoints(db, this.#checkpoints) })),
      runner: () => this.#runner,
    };
  }
}
