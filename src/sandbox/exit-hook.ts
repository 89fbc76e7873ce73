import { spawnSync } from "node:child_process";

const TIMEOUT_MS = 15_000;

const READ_JOBS = `const jobs = JSON.parse(require("node:fs").readFileSync(0, "utf8"));`;

export interface ExitScript {
  /** CommonJS, with the list `jobs` in scope. It reports a failure through its exit code. */
  source: string;
  /** It must not pass NODE_OPTIONS on, which could load the application. */
  env(): NodeJS.ProcessEnv;
  /** What the user is told if it fails. */
  failure: string;
}

/**
 * Removes the computers that are left when this process exits. An 'exit' listener cannot wait, and Node has no
 * synchronous HTTP, so a second Node makes the calls.
 */
export class ExitHook<Key> {
  readonly #script: ExitScript;
  readonly #jobs = new Map<Key, () => object>();

  constructor(script: ExitScript) {
    this.#script = script;
  }

  /** `job` is called at the exit, so that what it gives, such as credentials, is current. */
  add(key: Key, job: () => object): void {
    if (this.#jobs.size === 0) process.on("exit", this.#run);
    this.#jobs.set(key, job);
  }

  cancel(key: Key): void {
    this.#jobs.delete(key);
    if (this.#jobs.size === 0) process.off("exit", this.#run);
  }

  readonly #run = (): void => {
    const { source, env, failure } = this.#script;
    try {
      const input = JSON.stringify([...this.#jobs.values()].map((job) => job()));
      const options = { input, env: env(), timeout: TIMEOUT_MS };
      if (spawnSync(process.execPath, ["--eval", READ_JOBS + source], options).status === 0) return;
    } catch {
      // Thrown from here, it would change the application's exit code and skip its other listeners.
    }
    console.error(`turnhold: ${failure}`);
  };
}
