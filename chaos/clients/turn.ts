import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { isFinalEvent, type Seen } from "../history.js";
import type { Habit } from "../plan.js";
import { promptFor } from "../prompts.js";
import type { Random } from "../random.js";
import type { Stage } from "../rig/stage.js";
import { allOf } from "../waiting.js";
import { type Balancer, type Call, expecting, type Frame, framesOf } from "./balancer.js";

export interface Session {
  id: string;
  agent: string;
}

/** A client's side of one turn. It records what it was told, and judges nothing. */
export class Turn {
  readonly id: string;
  runId = "";
  readonly #stage: Stage;
  readonly #balancer: Balancer;
  readonly #session: Session;
  readonly #habits: Habit[];
  readonly #random: Random;
  readonly #events: Seen[] = [];
  #connections = 0;
  /** The answer to a submission that streams. */
  #stream: IncomingMessage | undefined;
  /** What the last event calls for. The stream is left for it, and resumed afterwards. */
  #reaction: (() => Promise<void>) | undefined;

  constructor(stage: Stage, balancer: Balancer, session: Session, id: string, habits: Habit[]) {
    this.id = id;
    this.#stage = stage;
    this.#balancer = balancer;
    this.#session = session;
    this.#habits = habits;
    this.#random = stage.random.for(id);
  }

  get completed(): boolean {
    return this.#events.at(-1)?.name === "RunCompleted";
  }

  /** Resolves once the run has been accepted. A turn that retries also sends it twice at once. */
  async submit(): Promise<void> {
    this.#stage.history.add("submitted", { turn: this.id, sessionId: this.#session.id, habits: this.#habits });
    const first = this.#random.chance(0.5) ? this.#submitStreaming() : this.#submitInBackground();
    await allOf([first, ...(this.#habits.includes("retry") ? [this.#submitInBackground()] : [])]);
  }

  /** Resolves once the run has ended. */
  async finish(): Promise<void> {
    const { history } = this.#stage;
    const cancelsAfterMs = this.#habits.includes("cancel") ? this.#random.between(0, 150) : undefined;
    const cancelling = cancelsAfterMs === undefined ? [] : [sleep(cancelsAfterMs).then(() => this.#cancel())];
    await allOf([this.#follow(), ...cancelling]);
    if (this.#habits.includes("retry")) await this.#submitInBackground();
    history.add("followed", { turn: this.id, runId: this.runId, events: this.#events, connections: this.#connections });
  }

  get #runs(): string {
    return `/agents/${this.#session.agent}/runs`;
  }

  #submission(mode: object): Call {
    const body = { message: promptFor(this.id, this.#habits), session_id: this.#session.id, ...mode };
    return { path: this.#runs, body, key: this.id };
  }

  #accept(runId: string): void {
    this.runId ||= runId;
    this.#stage.history.add("accepted", { turn: this.id, runId });
  }

  async #submitInBackground(): Promise<void> {
    const call = this.#submission({ stream: false, background: true });
    this.#accept((await this.#balancer.json<{ run_id: string }>(call, 202)).run_id);
  }

  async #submitStreaming(): Promise<void> {
    const call = this.#submission({ stream: true });
    const response = await this.#balancer.persist(
      () => call,
      (answer) => expecting(answer, call, [200]),
    );
    const runId = String(response.headers["x-run-id"]);
    this.#accept(runId);
    if (runId === this.runId) this.#stream = response;
    else response.destroy();
  }

  async #follow(): Promise<void> {
    const resume = (): Call => ({
      path: `${this.#runs}/${this.runId}/resume`,
      body: { last_event_index: this.#events.at(-1)?.index },
    });
    const stopped = (): true | undefined => (isFinalEvent(this.#events.at(-1)) || this.#reaction ? true : undefined);
    if (this.#stream) await this.#read(this.#stream).catch(() => {});
    // A run has a few pauses and retries at most. Many more rounds would mean that it repeats its events.
    for (let round = 0; round < 20 && !isFinalEvent(this.#events.at(-1)); round++) {
      const react = this.#reaction;
      this.#reaction = undefined;
      await react?.();
      await this.#balancer.persist(resume, async (response) => {
        await this.#read(await expecting(response, resume(), [200])).catch((error: unknown) => {
          if (!stopped()) throw error;
        });
        return stopped();
      });
    }
  }

  async #read(response: IncomingMessage): Promise<void> {
    const leaves = this.#habits.includes("reconnect") && this.#connections < 3;
    let left = leaves ? this.#random.between(1, 3) : Number.POSITIVE_INFINITY;
    this.#connections++;
    for await (const frame of framesOf(response)) {
      const { tools: _, ...seen } = frame;
      this.#events.push(seen);
      this.#reaction = this.#reactionTo(frame);
      if (this.#reaction || --left === 0) return;
    }
  }

  #reactionTo({ name, tools = [] }: Frame): (() => Promise<void>) | undefined {
    if (name === "ToolCallCompleted" && this.#habits.includes("hang")) return () => this.#cancel();
    if (name !== "RunPaused") return undefined;
    // The same choice each time, should the run pause again.
    const choice = this.#random.for("answer").pick(["approve", "approve", "deny", "cancel"]);
    return choice === "cancel" ? () => this.#cancel() : () => this.#answer(tools, choice === "approve");
  }

  async #cancel(): Promise<void> {
    this.#stage.history.add("cancelled", { turn: this.id });
    await this.#balancer.json({ path: `${this.#runs}/${this.runId}/cancel`, body: {} }, 200);
  }

  async #answer(waiting: NonNullable<Frame["tools"]>, approved: boolean): Promise<void> {
    this.#stage.history.add("answered", { turn: this.id, approved });
    const tools = waiting.map(({ tool_call_id }) => ({ tool_call_id, confirmed: approved }));
    const body = { session_id: this.#session.id, tools, stream: false, background: true };
    // 409: an earlier try got through, or the run has ended meanwhile.
    await this.#balancer.json({ path: `${this.#runs}/${this.runId}/continue`, body }, 202, 409);
  }
}
