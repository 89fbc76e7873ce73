import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { isFinalEvent, type Seen } from "../history.js";
import { middleOf, promptFor, type Task } from "../prompts.js";
import type { Random } from "../random.js";
import type { Stage } from "../rig/stage.js";
import { allOf } from "../waiting.js";
import { type Balancer, type Call, expecting, type Frame, framesOf } from "./balancer.js";
import { readLog } from "./log.js";

export interface Session {
  id: string;
  agent: string;
}

type Stop = "cancel" | "interrupt";

/** A run that goes on from another, which failed or was cancelled. */
interface FollowUp {
  how: "keep" | "retry";
  of: Turn;
}

/** A client's side of one turn. It records what it was told, and judges nothing. */
export class Turn {
  readonly id: string;
  readonly session: Session;
  readonly task: Task;
  runId = "";
  readonly #stage: Stage;
  readonly #balancer: Balancer;
  readonly #followUp: FollowUp | undefined;
  readonly #random: Random;
  readonly #events: Seen[] = [];
  #connections = 0;
  #isStopped = false;
  /** The answer to a submission that streams. */
  #stream: IncomingMessage | undefined;
  /** What the last event calls for. The stream is left for it, and resumed afterwards. */
  #reaction: (() => Promise<void>) | undefined;

  constructor(stage: Stage, balancer: Balancer, session: Session, task: Task, followUp?: FollowUp) {
    this.id = followUp ? `${followUp.of.id}-${followUp.how}` : task.id;
    this.session = session;
    this.task = task;
    this.#stage = stage;
    this.#balancer = balancer;
    this.#followUp = followUp;
    this.#random = stage.random.for(this.id);
  }

  get completed(): boolean {
    return this.#events.at(-1)?.name === "RunCompleted";
  }

  get path(): string {
    return `${this.#runs}/${this.runId}`;
  }

  /** Resolves once the run has been accepted. A turn that resubmits also sends it twice at once. */
  async submit(): Promise<void> {
    this.#stage.history.add("submitted", { turn: this.id, sessionId: this.session.id });
    const streams = this.#followUp?.how !== "keep" && this.#random.chance(0.5);
    const first = streams ? this.#submitStreaming() : this.#submitInBackground();
    await allOf([first, ...(this.task.habits.includes("resubmit") ? [this.#submitInBackground()] : [])]);
  }

  /** Resolves once the run has ended. */
  async finish(): Promise<void> {
    const { history } = this.#stage;
    const early = this.task.steps === 1 ? this.#stops : [];
    await allOf([
      this.#follow(),
      ...early.map((how) => sleep(this.#random.between(0, 150)).then(() => this.#stop(how))),
    ]);
    if (this.task.habits.includes("resubmit")) await this.#submitInBackground();
    history.add("followed", { turn: this.id, runId: this.runId, events: this.#events, connections: this.#connections });
    // Nothing else tells how far it had come.
    if (this.completed && (this.#isStopped || this.#followUp?.how === "keep"))
      history.add("file", { runId: this.runId, content: await readLog(this.#balancer, this.session.id, this.runId) });
  }

  /** How it is to be stopped. A follow-up is left to run. */
  get #stops(): Stop[] {
    return (["cancel", "interrupt"] as const).filter((how) => !this.#followUp && this.task.habits.includes(how));
  }

  get #runs(): string {
    return `/agents/${this.session.agent}/runs`;
  }

  #submission(mode: object): Call {
    const { how, of } = this.#followUp ?? {};
    if (how === "retry") return { path: `${of?.path}/retry`, body: mode };
    if (how === "keep")
      return { path: `/sessions/${this.session.id}/runs/${of?.runId}/keep`, body: { background: true }, key: this.id };
    const body = { message: promptFor(this.task), session_id: this.session.id, ...mode };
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
      path: `${this.path}/resume`,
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
    const leaves = this.task.habits.includes("reconnect") && this.#connections < 3;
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
    const { steps, habits } = this.task;
    // The same choices each time, should the run come to them again.
    const random = this.#random.for("reaction");
    const [eitherWay, stopsPause] = [random.chance(0.5) ? "cancel" : "interrupt", random.chance(0.3)] as const;
    if (name === "RunPaused") return stopsPause ? () => this.#stop(eitherWay) : () => this.#answer(tools);
    if (!name.startsWith("ToolCall") || this.#isStopped) return undefined;
    const seen = (start: string): number => this.#events.filter((event) => event.name.startsWith(start)).length;
    if (habits.includes("hang") && seen("ToolCallCompleted") >= middleOf(this.task)) return () => this.#stop(eitherWay);
    if (steps === 1 || this.#stops.length === 0 || seen("ToolCall") < random.between(1, 2 * steps)) return undefined;
    return () => allOf(this.#stops.map((how) => this.#stop(how)));
  }

  async #stop(how: Stop): Promise<void> {
    this.#isStopped = true;
    this.#stage.history.add(how === "cancel" ? "cancelled" : "interrupted", { turn: this.id });
    await this.#balancer.json({ path: `${this.path}/${how}`, body: {} }, 200);
  }

  async #answer(waiting: NonNullable<Frame["tools"]>): Promise<void> {
    // By the task, so that its retry gets the same answer.
    const approved = this.#stage.random.for(`answer ${this.task.id}`).chance(2 / 3);
    this.#stage.history.add("answered", { taskId: this.task.id, approved });
    const tools = waiting.map(({ tool_call_id }) => ({ tool_call_id, confirmed: approved }));
    const body = { session_id: this.session.id, tools, stream: false, background: true };
    // 409: an earlier try got through, or the run has ended meanwhile.
    await this.#balancer.json({ path: `${this.path}/continue`, body }, 202, 409);
  }
}
