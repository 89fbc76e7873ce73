import type { CommandResult } from "../core/exec.js";
import type { ExecOperation } from "../core/workspace.js";
import type { ExecCall } from "../guest/protocol/messages.js";
import type { Attempt } from "../queue/attempt.js";
import type { RunResult } from "../queue/records.js";
import { commandEnv, withReachOfCommand } from "./command-reach.js";
import { runInComputer } from "./computer-run.js";
import { warnOfEviction } from "./eviction.js";
import { ExecOutput } from "./exec-output.js";
import type { SandboxedAgent, SandboxTurn } from "./sandboxed-agent.js";

const KILLED = 137;

/** The shell goes to the folder, so that a missing one fails the command, and does not cost the session its computer. */
const IN_FOLDER = 'cd -- "$1" && exec /bin/sh -c "$2"';

/** Runs a person's shell line, and commits what it has changed, whatever its exit code. */
export function runExec(attempt: Attempt, agent: SandboxedAgent, operation: ExecOperation): Promise<void> {
  return runInComputer(attempt, agent, "exec", async (turn): Promise<Partial<RunResult>> => {
    const beforeEffect = markingOnce(attempt);
    // Nothing tells when a network is used, or a connection that a service has open already.
    if (agent.provider.hasNetwork || turn.computer.gateway.egress.isBusy) await beforeEffect();
    const exec = await attempt.step("exec", () =>
      withReachOfCommand(turn, beforeEffect, () => runCommand(turn, operation)),
    );
    return { exec, stopReason: attempt.isInterrupted ? "interrupted" : undefined };
  });
}

/** From its first call on, a lost attempt fails the run. Each call checks the fence. */
function markingOnce(attempt: Attempt): () => Promise<void> {
  let isMarked = false;
  return async () => {
    await (isMarked ? attempt.lease.confirm() : attempt.markTouchedOutside());
    isMarked = true;
  };
}

function callFor(turn: SandboxTurn, { command, cwd, env, timeoutSeconds }: ExecOperation): ExecCall {
  return {
    argv: ["/bin/sh", "-c", ...(cwd === undefined ? [command] : [IN_FOLDER, "sh", cwd, command])],
    env: { ...commandEnv(turn), ...env },
    ...{ stdin: "", maxOutputBytes: 0, streamsErrors: true },
    ...(timeoutSeconds !== undefined && { timeoutMs: timeoutSeconds * 1000 }),
  };
}

async function runCommand(turn: SandboxTurn, operation: ExecOperation): Promise<CommandResult> {
  const { attempt, computer } = turn;
  const output = new ExecOutput(attempt.report);
  const interrupt = new AbortController();
  attempt.onInterrupt = () => interrupt.abort();
  const { exitCode, timedOut } = await computer.guest
    .execStreaming(callFor(turn, operation), output.take, AbortSignal.any([attempt.signal, interrupt.signal]))
    .catch((error: unknown) => {
      if (!interrupt.signal.aborted || attempt.signal.aborted) throw error;
      return { exitCode: KILLED, timedOut: false };
    });
  // This also ends what the command has left in the background.
  warnOfEviction(attempt, (await computer.guest.trim(attempt.signal)).eviction);
  return { exitCode, ...(await output.end()), timedOut };
}
