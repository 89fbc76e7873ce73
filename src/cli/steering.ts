import type { RunRef } from "../client/types.js";
import { messageOf } from "../core/errors.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { WireRun } from "../wire/run.js";
import type { AgentClient } from "./agent-client.js";
import { LINE_WIDTH } from "./show-activity.js";
import type { ShownRun } from "./show-to-end.js";
import { brief, complain, note } from "./terminal.js";
import { explain } from "./unfinished.js";

export const SENT = "Sent. The agent reads it at its next step.";

const messageIn = (run: WireRun): string => brief(run.input.input_content, LINE_WIDTH);

/** The run that the messages which an ended run had not read have become, if there were any. */
export async function runsOfUnread(
  agent: AgentClient,
  { outcome, run }: ShownRun,
  wasSteered = false,
): Promise<WireRun[]> {
  if (!run || outcome === "PAUSED" || (outcome === "COMPLETED" && !wasSteered)) return [];
  const find = async (): Promise<WireRun[]> => {
    const { followed_by: run_id, session_id } = await agent.read(run);
    return run_id === undefined ? [] : [await agent.read({ run_id, session_id })];
  };
  return (await find().catch(explain("look for unread messages"))) ?? [];
}

/** For a command that leaves without following them. */
export function noteWaiting(runs: WireRun[]): void {
  for (const run of runs) note(`A message that was not read is now run ${run.run_id}: ${messageIn(run)}`);
}

/** Sends a chat's lines to the turn that is running, in their order, and finds the runs that the late ones become. */
export class TypedSteers {
  /** The runs that messages have become, and that are yet to be shown. The oldest is first. */
  readonly waiting: WireRun[] = [];
  readonly #agent: AgentClient;
  readonly #queue: (message: string) => void;
  #run: RunRef | undefined;
  #hasSteered = false;
  /** Typed before the run's first event gave its id. */
  readonly #early: string[] = [];
  #sending: Promise<void> = Promise.resolve();

  /** `queue` is given a message whose turn never began. */
  constructor(agent: AgentClient, queue: (message: string) => void) {
    this.#agent = agent;
    this.#queue = queue;
  }

  /** Passes a run's events on, and has that run be the one that is steered. */
  async *steerable(events: AsyncIterable<WireEvent>): AsyncGenerator<WireEvent> {
    for await (const event of events) {
      this.#run ??= { run_id: event.run_id, session_id: event.session_id };
      for (const message of this.#early.splice(0)) this.send(message);
      yield event;
    }
  }

  send(message: string): void {
    const run = this.#run;
    if (run) this.#sending = this.#sending.then(() => this.#deliver(run, message));
    else {
      this.#early.push(message);
      note("It is sent once this turn has begun.");
    }
  }

  /** Called after each turn, with nothing for one that was refused. */
  async settle(end: ShownRun | undefined): Promise<void> {
    this.#run = undefined;
    await this.#sending;
    for (const message of this.#early.splice(0)) this.#queue(message);
    if (end) this.waiting.unshift(...(await runsOfUnread(this.#agent, end, this.#hasSteered)));
    this.#hasSteered = false;
    this.waiting.sort((first, second) => first.created_at - second.created_at);
  }

  takeWaiting(): WireRun | undefined {
    const run = this.waiting.shift();
    if (run) note(`Next turn, for a message that came too late: ${messageIn(run)}`);
    return run;
  }

  async #deliver(run: RunRef, message: string): Promise<void> {
    try {
      const { steerId: run_id, steered } = await this.#agent.steer(run, message);
      this.#hasSteered ||= steered;
      if (steered) return note(SENT);
      note("This turn takes no more messages, so yours is a turn of its own.");
      this.waiting.push(await this.#agent.read({ ...run, run_id }));
    } catch (error) {
      complain(`Could not send "${brief(message, LINE_WIDTH)}". ${messageOf(error)}`);
    }
  }
}
