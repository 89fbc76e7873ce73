import { agentsOf, HABITS, type Habit } from "../plan.js";
import type { Random } from "../random.js";
import type { Stage } from "../rig/stage.js";
import { allOf, inParallel } from "../waiting.js";
import { Balancer } from "./balancer.js";
import { withFollowUps } from "./drafts.js";
import { type Session, Turn } from "./turn.js";

/** Well within the checkpoints that a session keeps. */
const FORK_REACH = 20;
const STOPPING: Habit[] = ["ask", "hang", "cancel", "interrupt"];

/** The clients. Each takes a session through its turns, and then begins another or a fork of it. */
export class Workload {
  readonly balancer: Balancer;
  readonly sessions: Session[] = [];
  turnsBegun = 0;
  readonly #stage: Stage;

  constructor(stage: Stage) {
    this.#stage = stage;
    this.balancer = new Balancer(stage);
  }

  run(goesOn: () => boolean, onFailure: (error: unknown) => void): Promise<void> {
    const clients = Array.from({ length: this.#stage.plan.clients }, (_, number) => this.#client(number, goesOn));
    return allOf(clients.map((client) => client.catch(onFailure)));
  }

  /** One more turn in every session, which tells what its last checkpoint holds. */
  closeSessions(): Promise<void> {
    return inParallel(this.sessions, 3, async (session) => {
      const turn = this.#turn(session, ["probe"]);
      this.#stage.history.add("closed", { sessionId: session.id, turn: turn.id });
      await turn.submit();
      await turn.finish();
    });
  }

  async #client(client: number, goesOn: () => boolean): Promise<void> {
    const { plan } = this.#stage;
    const agents = agentsOf(plan);
    const agent = agents[client % agents.length] as string;
    let forked = false;
    for (let number = 0; forked || goesOn(); number++) {
      const session = { id: `s${client}-${number}`, agent };
      const random = this.#stage.random.for(session.id);
      const completed: Turn[] = [];
      this.sessions.push(session);
      let left = random.between(Math.ceil(plan.turnsPerSession / 2), Math.floor(plan.turnsPerSession * 1.5));
      forked = false;
      while (left > 0 && goesOn()) {
        const count = random.pick([1, 1, 2, 3]) as number;
        left -= count;
        const forksAt =
          left <= 0 && (client + number) % 2 === 0 ? random.pick(completed.slice(-FORK_REACH)) : undefined;
        const burst = this.#burst(session, count, random)
          .then((turns) => withFollowUps(this.#stage, this.balancer, turns))
          .then((turns) => completed.push(...turns.filter((turn) => turn.completed)));
        // While the parent goes on committing.
        await allOf([burst, ...(forksAt ? [this.#fork(session, forksAt, `s${client}-${number + 1}`)] : [])]);
        forked = forksAt !== undefined;
      }
    }
  }

  /** Submits turns one after another without waiting for them to run. Resolves once all have ended. */
  async #burst(session: Session, count: number, random: Random): Promise<Turn[]> {
    const { oneIn } = this.#stage.plan;
    const turns: Turn[] = [];
    const finishing: Promise<void>[] = [];
    try {
      while (turns.length < count) {
        const turn = this.#turn(
          session,
          HABITS.filter((habit) => oneIn[habit] > 0 && random.chance(1 / oneIn[habit])),
        );
        turns.push(turn);
        await turn.submit();
        finishing.push(turn.finish());
        finishing.at(-1)?.catch(() => {});
      }
    } finally {
      await allOf(finishing);
    }
    return turns;
  }

  #turn(session: Session, habits: Habit[]): Turn {
    const id = `t${++this.turnsBegun}`;
    const random = this.#stage.random.for(`steps ${id}`);
    // Or few of the turns that are stopped would have anything to keep.
    const isLong = habits.includes("steps") || (habits.some((habit) => STOPPING.includes(habit)) && random.chance(0.6));
    return new Turn(this.#stage, this.balancer, session, { id, steps: isLong ? random.between(4, 8) : 1, habits });
  }

  async #fork(parent: Session, at: Turn, sessionId: string): Promise<void> {
    const body = { at: at.runId, session_id: sessionId };
    // 409: an earlier try got through.
    await this.balancer.json({ path: `/sessions/${parent.id}/fork`, body }, 201, 409);
    this.#stage.history.add("forked", { sessionId, parentId: parent.id, turn: at.id });
  }
}
