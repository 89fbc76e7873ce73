import type { SDKMessage } from "@anthropic-ai/claude-agent-sdk";
import type { Work } from "../unfinished-work.js";

/** With this status, an `asyncRewake` hook has the model called again. */
const WAKES_MODEL = 2;

/** Follows the commands, monitors, subagents and hooks that Claude Code runs in the background, and what it does about them. */
export class BackgroundTasks {
  /** One of Claude Code's turns has begun, and has no result yet. */
  isAnswering = false;
  #tasks: Work[] = [];
  readonly #hooks = new Map<string, Work>();
  readonly #subagents = new Map<string, Work>();
  /** Claude Code has nothing queued, is not talking to the model, and runs no subagent. */
  #isIdle = true;
  #hadAny = false;
  /** A task has ended since the model was last asked. */
  #hasNews = false;
  #hasWatchers = false;

  get running(): Work[] {
    return [...this.#tasks, ...this.#hooks.values()];
  }

  /** Those that their callers wait for. `SendMessage` revives one by its id. */
  get subagents(): Work[] {
    return [...this.#subagents.values()];
  }

  /**
   * Claude Code has answered, but may go straight on with the news of a task that ended meanwhile. While a task runs,
   * that it is not idle proves nothing: a subagent keeps it so for as long as it works.
   */
  get mayGoOn(): boolean {
    return this.#hadAny && (this.isAnswering || (!this.#isIdle && this.running.length === 0));
  }

  /** Claude Code is about to pass news on, unless it thinks that the model has no use for it. */
  get hasNews(): boolean {
    return this.#hasNews;
  }

  /** Nothing is left that could start a turn. */
  get isQuiet(): boolean {
    return this.running.length === 0 && !this.#hasWatchers && !this.#hasNews && !this.mayGoOn;
  }

  observe(message: SDKMessage): void {
    if (message.type === "result") this.isAnswering = false;
    if (message.type !== "system") return;
    if (message.subtype === "task_started" && message.task_type === "local_agent")
      this.#subagents.set(message.task_id, { id: `subagent ${message.task_id}`, description: message.description });
    else if (message.subtype === "task_notification") this.#subagents.delete(message.task_id);
    else if (message.subtype === "init") this.isAnswering = true;
    else if (message.subtype === "session_state_changed") this.#isIdle = message.state === "idle";
    else if (message.subtype === "status" && message.status === "requesting") this.#hasNews = false;
    // What a hook starts with the session may be meant to last as long as that, as an MCP server does.
    else if (message.subtype === "hook_started" && message.hook_event !== "SessionStart") {
      const { hook_id: id, hook_name: name } = message;
      this.#hooks.set(id, { id, description: `the hook ${name}`, reportsBack: true, isHook: true });
      this.#hadAny = true;
    } else if (message.subtype === "hook_response" && this.#hooks.delete(message.hook_id)) {
      this.#hasNews ||= message.exit_code === WAKES_MODEL && !this.isAnswering;
    } else if (message.subtype === "background_tasks_changed") {
      const tasks = message.tasks.filter(({ ambient }) => !ambient);
      const now = tasks.map(({ task_id, description }) => ({ id: `task ${task_id}`, description, reportsBack: true }));
      this.#hasNews ||= this.#tasks.some(({ id }) => !now.some((task) => task.id === id));
      this.#hasWatchers = tasks.length < message.tasks.length;
      this.#hadAny = true;
      this.#tasks = now;
    }
  }
}
