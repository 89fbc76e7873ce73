import { EventEmitter, once } from "node:events";
import type { HookInput, HookJSONOutput, SDKMessage, SDKUserMessage } from "@anthropic-ai/claude-agent-sdk";
import type { SteerInput, TurnRequest } from "../turn.js";
import type { TurnReport } from "../turn-report.js";
import { type PromptContent, promptContent } from "./prompt.js";
import type { ClaudeSettings } from "./settings.js";
import { messageIdFor } from "./steer-id.js";

export type Outgoing = Pick<SDKUserMessage, "uuid" | "client_composed" | "priority" | "shouldQuery">;

/** Returns the message's id. */
export type SendMessage = (content: PromptContent, fields: Outgoing) => string;

/** The SDK's types leave this message out. */
interface Lifecycle {
  type: "command_lifecycle";
  command_uuid: string;
  state: "queued" | "started" | "completed" | "cancelled";
}

interface Steer {
  steerId: string;
  content: PromptContent;
}

const REASON = "The user has sent a message, which follows.";

const REFUSED = /^UserPromptSubmit operation blocked by hook:\s*([\s\S]+?)\s*(?:Original prompt:|$)/;

const isText = ({ content }: Steer): boolean =>
  typeof content === "string" || content.every(({ type }) => type === "text");

/**
 * One turn's steering messages. They wait here, and Claude Code gets one only when it is about to read it. What lay in
 * its own queue would start a turn after ours had paused or failed, and be merged with others under the last one's id.
 */
export class ClaudeSteers {
  /** Claude Code's turn was ended early, so that the next can begin with the waiting messages. */
  hasCutIn = false;
  /** No more are sent. */
  isClosed = false;
  readonly #settings: ClaudeSettings;
  readonly #report: TurnReport;
  readonly #send: SendMessage;
  readonly #waiting: Steer[] = [];
  /** By their messages' ids, those that were sent and are not yet read. */
  readonly #sent = new Map<string, Steer>();
  /** The ids of those that a turn ended without reading. They wait again, and the turn that they start is refused. */
  readonly #recalled = new Set<string>();
  readonly #signals = new EventEmitter();
  #adding: Promise<unknown> = Promise.resolve();
  #takesUpCall: boolean;
  #gaveAny = false;

  constructor({ settings, deferred }: TurnRequest<ClaudeSettings>, report: TurnReport, send: SendMessage) {
    this.#settings = settings;
    this.#report = report;
    this.#send = send;
    this.#takesUpCall = deferred !== undefined;
  }

  get areWaiting(): boolean {
    return this.#waiting.length > 0 && !this.isClosed;
  }

  /** Claude Code still has one that it is not to read. */
  get areRecalled(): boolean {
    return this.#recalled.size > 0;
  }

  add(steers: readonly SteerInput[]): Promise<void> {
    const added = this.#adding.then(async () => {
      const ready: Steer[] = [];
      for (const { steerId, message: prompt, attachments } of steers) {
        ready.push({ steerId, content: await promptContent({ prompt, attachments, settings: this.#settings }) });
      }
      this.#waiting.push(...ready);
      if (this.areWaiting) this.#signals.emit("waiting");
    });
    this.#adding = added.catch(() => {});
    return added;
  }

  /** Resolves when another has come. */
  async arrival(signal: AbortSignal): Promise<void> {
    await once(this.#signals, "waiting", { signal });
  }

  /** Sends the first as a prompt. All but the last are held: they join the conversation, and the model is not asked. */
  prompt(): { id: string; isHeld: boolean } {
    const steer = this.#waiting.shift() as Steer;
    const isHeld = this.#waiting.length > 0;
    return { id: this.#give(steer, { shouldQuery: !isHeld }), isHeld };
  }

  async observe(message: SDKMessage | Lifecycle): Promise<void> {
    if (message.type === "result") {
      this.#waiting.unshift(...this.#sent.values());
      for (const id of this.#sent.keys()) this.#recalled.add(id);
      this.#sent.clear();
    }
    if (message.type === "system" && message.subtype === "informational" && this.#gaveAny) {
      // Such a message counts as read, or it would be handed over without end.
      const reason = REFUSED.exec(message.content)?.[1];
      if (reason && reason !== REASON) await this.#report.warn(`A hook kept a message from the model (${reason})`);
    }
    if (message.type !== "command_lifecycle") return;
    const { command_uuid: id, state } = message;
    const steer = this.#sent.get(id);
    this.#signals.emit(id);
    if (state === "completed" || state === "cancelled") this.#recalled.delete(id);
    if (state !== "started" || !steer) return;
    this.#sent.delete(id);
    await this.#report.steerRead(steer.steerId);
  }

  /** For `PostToolBatch` and `UserPromptSubmit`, the two moments before a request to the model. */
  async atStep(input: HookInput): Promise<HookJSONOutput> {
    if (input.agent_id) return {};
    await this.#adding;
    return input.hook_event_name === "UserPromptSubmit" ? this.#beforePrompt(input.prompt) : this.#afterCalls();
  }

  async #afterCalls(): Promise<HookJSONOutput> {
    if (!this.areWaiting || this.areRecalled) return {};
    // Within a turn, Claude Code drops a message's PDFs, and puts one with an image ahead of earlier ones without.
    if (!this.#waiting.every(isText)) {
      this.hasCutIn = true;
      return { continue: false, stopReason: REASON };
    }
    // Or this hook's answer could overtake them.
    await Promise.all(this.#waiting.splice(0).map((steer) => once(this.#signals, this.#give(steer, {}))));
    return {};
  }

  async #beforePrompt(prompt: string): Promise<HookJSONOutput> {
    if (prompt.startsWith("<task-notification>")) return {};
    if (this.#sent.size > 0) await this.#report.caughtUp();
    // After a deferred call Claude Code prompts itself to go on, and does not look at its queue.
    const cutsIn = this.#takesUpCall && this.areWaiting;
    this.#takesUpCall = false;
    this.hasCutIn ||= cutsIn;
    return cutsIn || this.areRecalled ? { decision: "block", reason: REASON } : {};
  }

  #give(steer: Steer, fields: Outgoing): string {
    const uuid = messageIdFor(steer.steerId);
    this.#sent.set(uuid, steer);
    this.#gaveAny = true;
    return this.#send(steer.content, { ...fields, uuid, priority: "next", client_composed: true });
  }
}
