import { TurnholdError } from "../core/errors.js";
import { egressEnv, withEgress } from "./egress.js";
import { explainFailedSetup, warnOfEviction } from "./eviction.js";
import { withGit } from "./git-route.js";
import type { SandboxTurn } from "./sandboxed-agent.js";

const OUTPUT_CHARACTERS = 2 ** 20;
const ERROR_CHARACTERS = 2000;

/** Runs a set-up or refresh command, and ends all that it has started. */
export async function runSetup(turn: SandboxTurn, command: string): Promise<void> {
  const { attempt, computer } = turn;
  // A set-up is repeated until it has committed, so nothing is recorded of what it reaches.
  const egress = { phase: "setup", beforeConnect: () => attempt.lease.confirm() } as const;
  await withEgress(turn, egress, () =>
    withGit(turn, { push: "none", phase: "setup" }, () => runCommand(turn, command)),
  ).catch((error: unknown) => explainFailedSetup(turn, error));
  warnOfEviction(attempt, (await computer.guest.trim(attempt.signal)).eviction);
}

/** It shows on the run as a tool call, so that every client displays the command and its output. */
async function runCommand(turn: SandboxTurn, command: string): Promise<void> {
  const { attempt, computer } = turn;
  const { setupTimeoutSeconds } = turn.agent;
  const { emit } = attempt.report;
  const id = `setup-${attempt.claim.runId}`;
  await emit({ type: "toolStarted", id, name: "workspace_setup", args: { command } });
  const call = {
    argv: ["sh", "-c", `exec 2>&1; ${command}`],
    env: egressEnv(turn, "setup"),
    stdin: "",
    timeoutMs: setupTimeoutSeconds * 1000,
    maxOutputBytes: ERROR_CHARACTERS,
  };
  let [result, end] = ["", ""];
  async function take(output: string): Promise<void> {
    end = (end + output).slice(-ERROR_CHARACTERS);
    if (result.length >= OUTPUT_CHARACTERS) return;
    result += output;
    await emit({ type: "toolOutput", id, output });
  }
  const { exitCode, timedOut, stderr } = await computer.guest.execStreaming(call, take, attempt.signal);
  // What the shell says of a command that it cannot parse.
  await take(Buffer.from(stderr, "base64").toString());
  await emit({ type: "toolCompleted", id, result, isError: exitCode !== 0 });
  if (exitCode === 0) return;
  const how = timedOut
    ? `took over ${setupTimeoutSeconds} s (workspaces.setupTimeoutSeconds)`
    : `exited with ${exitCode}`;
  throw new TurnholdError(
    "setup_failed",
    `The set-up command ${how}. Mend it, and submit the run again. Its output ended: ${end.trim().toWellFormed()}`,
  );
}
