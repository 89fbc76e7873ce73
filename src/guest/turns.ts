import { chmodSync, statSync } from "node:fs";
import { RUNTIME_DIR, WORKSPACE_DIR } from "../core/layout.js";
import { cutToolOutput } from "../core/tool-output.js";
import type { EmitTurnEvent } from "../core/turn.js";
import { HARNESSES, type HarnessKind, type HarnessSettings } from "../harness/definitions.js";
import type { Harness } from "../harness/harness.js";
import { checkTranscriptGrew, readTranscriptMark } from "../harness/transcript.js";
import type { TurnHost, TurnRequest } from "../harness/turn.js";
import { mergeEnvironments } from "./environment.js";
import type { Processes } from "./processes.js";
import type { TurnEnd } from "./protocol/messages.js";
import { checkResources, memoryInUse, memoryKills } from "./resources.js";

/** After a `chmod -R 644 .` no harness could start there, and no turn could ever undo it. */
function keepEnterable(dir: string): void {
  const { mode } = statSync(dir);
  if ((mode & 0o500) !== 0o500) chmodSync(dir, mode | 0o500);
}

/** Runs a session's turns on one harness, which stays alive, and stopped, between them. */
export class Turns {
  readonly #processes: Processes;
  #harness: Harness | undefined;

  constructor(processes: Processes) {
    this.#processes = processes;
  }

  get harnessPid(): number | undefined {
    return this.#harness?.pid;
  }

  prepare(kind: HarnessKind | undefined): void {
    // The first turn reports any failure.
    if (kind) HARNESSES[kind].preload?.().catch(() => {});
  }

  async run(
    request: TurnRequest<HarnessSettings>,
    send: EmitTurnEvent,
    signal: AbortSignal,
    host: TurnHost,
  ): Promise<TurnEnd> {
    const { env, maxToolOutputBytes } = request;
    const { kind } = request.settings;
    const stateDir = `${RUNTIME_DIR}/${kind}`;
    const emit: EmitTurnEvent = (event) =>
      send(
        event.type === "toolCompleted" ? { ...event, result: cutToolOutput(event.result, maxToolOutputBytes) } : event,
      );

    // Both harnesses resume a damaged transcript without a word, so it is checked before either sees it.
    const before = request.nativeId ? await readTranscriptMark(kind, stateDir, request.nativeId) : undefined;
    keepEnterable(WORKSPACE_DIR);
    const killsBefore = memoryKills();
    this.#harness ??= await HARNESSES[kind].adapter({
      sandboxed: true,
      cwd: WORKSPACE_DIR,
      env: mergeEnvironments(env, process.env),
      stateDir,
      orphans: (pid) => this.#processes.orphans(pid),
    });
    this.#processes.thaw();

    const result = await this.#harness.turn(request, emit, signal, host).catch((error: unknown) => {
      checkResources(killsBefore);
      throw error;
    });
    await this.#harness.settle();
    await this.#processes.quiesce(this.#harness.pid);
    checkResources(killsBefore);
    await checkTranscriptGrew(before, kind, stateDir, result.nativeId);
    return { type: "end", result, memoryBytes: memoryInUse() };
  }
}
