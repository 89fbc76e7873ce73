import { EFFORTS, type RunChoices } from "../core/choices.js";
import type { AllowedChoices, GitRequest } from "./agent-client.js";
import { complain, note } from "./terminal.js";

const HELP = `A line that you type during a turn steers it.
/queue <message>  Send it as a turn of its own, after this one
/plan <message>   Ask for a plan first. Alone: on or off for the next message
/model [name]     Show or choose the next turns' model, or "default"
/effort [level]   The same for how hard it thinks
/push <branch> [message]        Commit the work, and push it to that branch
/sync [ref] [--keep-conflicts]  Merge what is new in the repository
Any other line that begins with / goes to the agent.`;

const COMMAND = /^\s*\/(queue|plan|model|effort|push|sync|help)(?:\s+(.*))?$/s;

/** A message that is to be a turn, with what was chosen when it was typed. */
export interface TypedMessage {
  text: string;
  choices: RunChoices;
}

export const isChatCommand = (line: string): boolean => COMMAND.test(line);

/** What a well-formed `/push` or `/sync` asks for. */
export function gitRequestIn(line: string): GitRequest | undefined {
  const [, name, rest = ""] = COMMAND.exec(line) ?? [];
  const [, branch, message] = /^(\S+)\s*(.+)?$/s.exec(rest.trim()) ?? [];
  if (name === "push" && branch) return { kind: "push", branch, message };
  const words = rest.split(/\s+/).filter(Boolean);
  const refs = words.filter((word) => word !== "--keep-conflicts");
  if (name !== "sync" || refs.length > 1) return undefined;
  return { kind: "sync", ref: refs[0], keepConflicts: refs.length < words.length };
}

/** The messages that wait for their turn, and the commands that shape them. */
export class ChatCommands {
  readonly queued: TypedMessage[] = [];
  readonly #allowed: AllowedChoices;
  #choices: RunChoices;

  constructor(choices: RunChoices, allowed: AllowedChoices) {
    this.#choices = choices;
    this.#allowed = allowed;
  }

  get plansNext(): boolean {
    return this.#choices.mode === "plan";
  }

  /** Plan mode holds for one message. */
  queue(text: string): void {
    this.queued.push({ text, choices: this.#choices });
    this.#choices = { ...this.#choices, mode: undefined };
  }

  run(line: string): void {
    const [, name, rest = ""] = COMMAND.exec(line) ?? [];
    const argument = rest.trim();
    if (name === "plan") this.#plan(argument);
    else if (name === "model" || name === "effort") this.#choose(name, argument);
    else if (name === "queue" && argument) this.queue(argument);
    else note(HELP);
  }

  #plan(message: string): void {
    if (this.#allowed.mode?.length === 0) {
      complain("This agent offers no plan mode.");
      return;
    }
    this.#choices = { ...this.#choices, mode: message || !this.plansNext ? "plan" : undefined };
    if (message) this.queue(message);
    else note(this.plansNext ? "The next message asks for a plan first." : "The next message asks for no plan.");
  }

  #choose(name: "model" | "effort", value: string): void {
    const options = this.#allowed[name] ?? (name === "effort" ? EFFORTS : undefined);
    const offer = options?.length ? `Choose from ${options.join(", ")} or default.` : "This agent offers no other.";
    if (value && value !== "default" && options && !options.some((option) => option === value)) {
      complain(`The ${name} cannot be "${value}". ${offer}`);
      return;
    }
    if (value) this.#choices = { ...this.#choices, [name]: value === "default" ? undefined : value };
    const now = `The ${name} of the next turns is ${this.#choices[name] ?? "the agent's own"}.`;
    note(value || !options ? now : `${now} ${offer}`);
  }
}
