import { randomUUID } from "node:crypto";
import { hasCode } from "../core/errors.js";
import type { WireEvent } from "../wire/event-schemas.js";
import type { AgentClient, AgentClientFlags } from "./agent-client.js";
import { ChatCommands, gitRequestIn, isChatCommand, type TypedMessage } from "./chat-commands.js";
import { ChatInput, MESSAGE_PROMPT } from "./chat-input.js";
import { type ChoiceFlags, splitChoices } from "./choices.js";
import { withAgentClient } from "./choose-agent.js";
import { continueLine } from "./command-lines.js";
import { gitInChat } from "./git-runs.js";
import { type InputFlags, type Inputs, readInputs } from "./inputs.js";
import { EXIT_CANCELLED, interruptible, type TurnStop } from "./interrupt.js";
import { keyboard, type ReadLine } from "./keyboard.js";
import type { RunOutcome } from "./outcome.js";
import { requireCompleted } from "./sessions/source.js";
import { LINE_WIDTH } from "./show-activity.js";
import { showToEnd } from "./show-to-end.js";
import { noteWaiting, TypedSteers } from "./steering.js";
import { brief, complain, note } from "./terminal.js";
import { noteCommands, showUnfinished, type UnfinishedWork } from "./unfinished.js";
import { unless } from "./unless.js";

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
  readonly #commands: ChatCommands;
  readonly #steering: TypedSteers;
  /** The last turn, while a Ctrl-C at the prompt may still be meant to discard it. */
  #interrupted: Interrupted | undefined;
  /** A run has been left paused, so any message would wait behind it. */
  #isPaused = false;

  constructor(agent: AgentClient, commands: ChatCommands) {
    this.#agent = agent;
    this.#commands = commands;
    this.#steering = new TypedSteers(agent, (message) => commands.queue(message));
  }

  /** Resolves with the exit code. */
  async run(sessionId: string, first: Inputs): Promise<number> {
    const { interactive } = this.#input;
    note(`Session ${sessionId} with ${this.#agent.id}. Ctrl-C interrupts a turn; Ctrl-D leaves.`);
    if (interactive) note("A line that you type during a turn steers it. /help lists the commands.");
    let inputs = first;
    let failed = false;
    for (let next = await this.#nextMessage(sessionId); next; next = await this.#nextMessage(sessionId)) {
      const { text, choices } = next;
      const outcome = await this.#turn((stop) => this.#agent.send(text, { ...inputs, ...choices }, sessionId, stop));
      failed ||= outcome !== "COMPLETED";
      const committed = outcome === "COMPLETED" || outcome === "INTERRUPTED" || outcome === "PLAN_DENIED";
      // The session exists from its first run on. If someone deletes it, the chat must not go on in an empty one.
      if (outcome) inputs = { ...(committed ? {} : inputs), requireSession: true };
      await this.#followLateMessages();
    }
    noteWaiting(this.#steering.waiting);
    for (const { text } of this.#commands.queued) complain(`Not sent: ${text}`);
    note(`To go on later, run the same command with: --session ${sessionId}`);
    if (interactive) return 0;
    return this.#input.leaving ? EXIT_CANCELLED : Number(failed);
  }

  get #mustEnd(): boolean {
    return this.#input.leaving || this.#isPaused;
  }

  async #followLateMessages(): Promise<void> {
    while (!this.#mustEnd) {
      const run = this.#steering.takeWaiting();
      if (!run) return;
      await this.#turn((stop) => this.#agent.follow(run, stop));
    }
  }

  async #nextMessage(sessionId: string): Promise<TypedMessage | undefined> {
    const commands = this.#commands;
    if (this.#mustEnd) return undefined;
    if (commands.queued[0]) {
      this.#interrupted = undefined;
      note(`Next turn: ${brief(commands.queued[0].text, LINE_WIDTH)}`);
    }
    while (commands.queued.length === 0) {
      const line = await this.#nextLine();
      if (line === undefined) return undefined;
      const git = this.#input.interactive && gitRequestIn(line);
      if (git) await this.#input.busy(() => gitInChat(this.#agent, sessionId, git));
      else if (this.#input.interactive && isChatCommand(line)) commands.run(line);
      else if (line.trim()) commands.queue(line);
    }
    return commands.queued.shift();
  }

  async #nextLine(): Promise<string | undefined> {
    const [input, work] = [this.#input, this.#interrupted];
    const prompt = this.#commands.plansNext ? "plan> " : MESSAGE_PROMPT;
    this.#interrupted = undefined;
    if (!work) return input.message(prompt);
    // An interrupt commits so soon that the second Ctrl-C often comes here.
    try {
      return await input.untilCtrlC((signal) => input.message(prompt, signal));
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
    }
    await this.#offerRewind(work);
    return input.message(prompt);
  }

  #hearDuringTurn(line: string): void {
    const { queued } = this.#commands;
    const before = queued.length;
    // Not queued, since the turn may end half done.
    if (gitRequestIn(line)) complain("Type that again once this turn has ended.");
    else if (isChatCommand(line)) this.#commands.run(line);
    else if (line.trim()) this.#steering.send(line);
    if (queued.length > before) note("Queued. It is sent when this turn has ended.");
  }

  /** A command that is typed at a question is no answer to it. */
  readonly #ask: ReadLine = async (question, signal) => {
    for (;;) {
      const line = await this.#input.ask(question, signal);
      if (line === undefined || !this.#input.interactive || !isChatCommand(line)) return line;
      this.#hearDuringTurn(line);
    }
  };

  /** Resolves with what became of the turn's work, or with nothing if the turn was refused. */
  async #turn(start: (stop: TurnStop) => AsyncIterable<WireEvent>): Promise<RunOutcome | undefined> {
    const [agent, input, steering] = [this.#agent, this.#input, this.#steering];
    const { flags } = agent;
    const source = { interactive: input.interactive, ask: this.#ask };
    const show = async (stop: TurnStop) => {
      const end = await input.whileTyping(
        (line) => this.#hearDuringTurn(line),
        () => showToEnd(agent, steering.steerable(start(stop)), { stop, source }),
      );
      return { end, work: await showUnfinished(agent, end), cancelled: stop.cancel.aborted };
    };
    const shown = await input.busy(() => interruptible(flags.sandbox !== "none", show)).catch(complainOfRefusal);
    await input.busy(() => steering.settle(shown?.end));
    const outcome = shown?.end.outcome;
    this.#isPaused = outcome === "PAUSED";
    if (!shown?.work) return outcome;
    const { work, cancelled } = shown;
    // With a message waiting as the next run, the session moves on whatever the answer.
    const asks = input.interactive && !input.leaving && steering.waiting.length === 0;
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
    else noteCommands(work, this.#agent.flags);
    return undefined;
  }

  async #offerRewind(work: Interrupted): Promise<void> {
    const choice = await this.#choose("The interrupted turn has been committed. Discard it? (y, n) ", ["yes", "no"]);
    if (choice !== "yes") return noteCommands(work, this.#agent.flags);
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

async function noteIfPaused(agent: AgentClient, sessionId: string): Promise<void> {
  if (!(await agent.findFirst(sessionId, ["PAUSED"]).catch(unless("session_not_found", "permission_denied")))) return;
  const line = continueLine(sessionId, { ...agent.flags, requireApproval: agent.flags.requireApproval || undefined });
  complain(`A run of this session is paused, and a new turn waits behind it. To answer it: ${line}`);
}

/** A turn for each line of input, on a computer that stays warm between them. Resolves with the exit code. */
export async function chatCommand(given: AgentClientFlags & InputFlags & ChoiceFlags): Promise<number> {
  const { flags, choices } = splitChoices(given);
  const inputs = await readInputs(flags);
  const { interactive } = keyboard;
  const chat = async (agent: AgentClient): Promise<number> => {
    const commands = new ChatCommands(choices, interactive ? await agent.allowedChoices() : {});
    if (interactive && flags.session !== undefined) await noteIfPaused(agent, flags.session);
    return new Chat(agent, commands).run(flags.session ?? randomUUID(), inputs);
  };
  const { model, maxTokens } = choices;
  return withAgentClient(flags, chat, { model, maxTokens, questions: interactive }).finally(() =>
    process.stdin.destroy(),
  );
}
