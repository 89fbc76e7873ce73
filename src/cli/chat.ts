import { randomUUID } from "node:crypto";
import { hasCode } from "../core/errors.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { showToEnd } from "./approvals.js";
import { ChatInput } from "./chat-input.js";
import { withAgentClient } from "./choose-agent.js";
import { type InputFlags, type Inputs, readInputs } from "./inputs.js";
import { EXIT_CANCELLED, interruptible, type TurnStop } from "./interrupt.js";
import type { RunOutcome } from "./outcome.js";
import { requireCompleted } from "./sessions/source.js";
import { complain, note } from "./terminal.js";
import { noteCommands, showUnfinished, type UnfinishedWork } from "./unfinished.js";

const DRAFT_QUESTION = "Continue, keep or discard it? (c, k, d, or Enter to decide later) ";
const DRAFT_CHOICES = ["continue", "keep", "discard"] as const;

/** The refusals after which the next message may still succeed. */
const REFUSALS = [
  "invalid_request",
  "session_moved_on",
  "draft_not_found",
  "checkpoint_not_found",
  "run_busy",
] as const;

type Interrupted = Extract<UnfinishedWork, { kind: "interrupted" }>;

function complainOfRefusal(error: unknown): undefined {
  if (hasCode(error, ...REFUSALS)) complain(error.message);
  else if (!(error instanceof DOMException)) throw error;
}

class Chat {
  readonly #input = new ChatInput();
  readonly #agent: AgentClient;
  readonly #flags: AgentClientFlags;
  /** The last turn, while a Ctrl-C at the prompt may still be meant to discard it. */
  #interrupted: Interrupted | undefined;

  constructor(agent: AgentClient, flags: AgentClientFlags) {
    this.#agent = agent;
    this.#flags = flags;
  }

  /** Resolves with the exit code. */
  async run(sessionId: string, first: Inputs): Promise<number> {
    const { interactive } = this.#input;
    note(`Session ${sessionId} with ${this.#agent.id}. Ctrl-C interrupts a turn; Ctrl-D leaves.`);
    let inputs = first;
    let failed = false;
    for (let line = await this.#nextMessage(); line !== undefined; line = await this.#nextMessage()) {
      const message = line;
      if (!message.trim()) continue;
      const outcome = await this.#turn((stop) => this.#agent.send(message, inputs, sessionId, stop));
      failed ||= outcome !== "COMPLETED";
      const committed = outcome === "COMPLETED" || outcome === "INTERRUPTED";
      // The session exists from its first run on. If someone deletes it, the chat must not go on in an empty one.
      if (outcome) inputs = { ...(committed ? {} : inputs), requireSession: true };
    }
    note(`${interactive ? "\n" : ""}To go on later, run the same command with: --session ${sessionId}`);
    if (interactive) return 0;
    return this.#input.leaving ? EXIT_CANCELLED : Number(failed);
  }

  async #nextMessage(): Promise<string | undefined> {
    const [input, work] = [this.#input, this.#interrupted];
    this.#interrupted = undefined;
    if (!work) return input.message();
    // An interrupt commits so soon that the second Ctrl-C often comes here.
    try {
      return await input.untilCtrlC((signal) => input.message(signal));
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
    }
    await this.#offerRewind(work);
    return input.message();
  }

  /** Resolves with what became of the turn's work, or with nothing if the turn was refused. */
  async #turn(start: (stop: TurnStop) => AsyncIterable<WireEvent>): Promise<RunOutcome | undefined> {
    const [agent, input, flags] = [this.#agent, this.#input, this.#flags];
    const shown = await input
      .busy(() =>
        interruptible(flags.sandbox !== "none", async (stop) => {
          const end = await showToEnd(agent, start(stop), { stop, flags, ask: input.ask });
          return { outcome: end.outcome, work: await showUnfinished(agent, end), cancelled: stop.cancel.aborted };
        }),
      )
      .catch(complainOfRefusal);
    if (!shown?.work) return shown?.outcome;
    const { outcome, work, cancelled } = shown;
    const asks = input.interactive && !input.leaving;
    if (asks && work.kind === "draft" && work.canContinue) return (await this.#offerDraft(work)) ?? outcome;
    if (asks && work.kind === "interrupted" && cancelled) await this.#offerRewind(work);
    else {
      noteCommands(work, flags);
      if (asks && work.kind === "interrupted") this.#interrupted = work;
    }
    return outcome;
  }

  /** Resolves with the new outcome, if the draft was continued or kept. */
  async #offerDraft(work: UnfinishedWork): Promise<RunOutcome | undefined> {
    const { run, session } = work;
    const choice = await this.#choose(DRAFT_QUESTION, DRAFT_CHOICES);
    if (choice === "continue") return this.#turn((stop) => this.#agent.retry(run, undefined, stop));
    if (choice === "keep") {
      const keep = async (): Promise<unknown> => requireCompleted(await session.keep(run.run_id));
      return (await this.#change(keep, "Kept. The next turn begins from it.")) ? "INTERRUPTED" : undefined;
    }
    if (choice === "discard") await this.#change(() => session.discard(run.run_id), "Discarded.");
    else noteCommands(work, this.#flags);
    return undefined;
  }

  async #offerRewind(work: Interrupted): Promise<void> {
    const choice = await this.#choose("The interrupted turn has been committed. Discard it? (y, n) ", ["yes", "no"]);
    if (choice !== "yes") return noteCommands(work, this.#flags);
    const rewind = async (): Promise<unknown> => requireCompleted(await work.session.rewind(work.before));
    await this.#change(rewind, "Discarded. The session is as it was before that turn.");
  }

  /** Asks until the answer begins one of the choices. An empty line, Ctrl-C and Ctrl-D choose none. */
  async #choose<Choice extends string>(question: string, choices: readonly Choice[]): Promise<Choice | undefined> {
    for (;;) {
      const line = await this.#input.untilCtrlC((signal) => this.#input.ask(question, signal));
      const answer = line?.trim().toLowerCase();
      if (!answer) return undefined;
      const choice = choices.find((each) => each.startsWith(answer));
      if (choice) return choice;
    }
  }

  /** Resolves with whether the change was made. */
  async #change(change: () => Promise<unknown>, done: string): Promise<boolean> {
    const made = await this.#input.busy(change).then(() => true, complainOfRefusal);
    if (made) note(done);
    return made ?? false;
  }
}

/** A turn for each line of input, on a computer that stays warm between them. Resolves with the exit code. */
export async function chatCommand(flags: AgentClientFlags & InputFlags): Promise<number> {
  const inputs = await readInputs(flags);
  const sessionId = flags.session ?? randomUUID();
  return withAgentClient(flags, (agent) => new Chat(agent, flags).run(sessionId, inputs)).finally(() =>
    process.stdin.destroy(),
  );
}
