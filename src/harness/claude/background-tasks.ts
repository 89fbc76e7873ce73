import type { SDKMessage } from "@anthropic-ai/claude-agent-sdk";
import type { Work } from "../unfinished-work.js";

/** Follows the commands, monitors and subagents that Claude Code runs in the background, and what it does about them. */
export class BackgroundTasks {
  running: Work[] = [];
  /** Claude Code has nothing queued, and is not talking to the model. */
  #isIdle = true;
  #hadAny = false;
  /** A task has ended since the model was last asked. */
  #hasNews = false;
  #hasWatchers = false;

  /** Claude Code has answered, but may go straight on with the news of a task that ended meanwhile. */
  get mayGoOn(): boolean {
    return this.#hadAny && !this.#isIdle;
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
    if (message.type !== "system") return;
    if (message.subtype === "session_state_changed") this.#isIdle = message.state === "idle";
    else if (message.subtype === "status" && message.status === "requesting") this.#hasNews = false;
    else if (message.subtype === "background_tasks_changed") {
      const tasks = message.tasks.filter(({ ambient }) => !ambient);
      const now = tasks.map(({ task_id, description }) => ({ id: `task ${task_id}`, description, reportsBack: true }));
      this.#hasNews ||= this.running.some(({ id }) => !now.some((task) => task.id === id));
      this.#hasWatchers = tasks.length < message.tasks.length;
      this.#hadAny = true;
      this.running = now;
    }
  }
}
