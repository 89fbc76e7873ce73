import { setTimeout as sleep } from "node:timers/promises";
import type { TurnReport } from "../turn-report.js";
import type { ClaudeControls } from "./controls.js";

const POLL_MS = 500;
const SKIPPED = "\n[…]\n";

/**
 * Reports what a running command prints, until `isRunning` is false. Claude Code sends none of it, but makes a task of
 * a command that has run for a few seconds, and gives the end of a task's output when asked.
 */
export async function followOutput(
  controls: Pick<ClaudeControls, "getTaskOutput">,
  { taskId, callId }: { taskId: string; callId: string },
  report: TurnReport,
  isRunning: () => boolean,
): Promise<void> {
  for (let reported = 0; isRunning(); await sleep(POLL_MS, undefined, { ref: false })) {
    const { output, total_bytes: total } = await controls.getTaskOutput(taskId);
    // The last character is not whole yet.
    if (total <= reported || output.endsWith("\uFFFD")) continue;
    const tail = Buffer.from(output);
    const start = tail.length - (total - reported);
    reported = total;
    await report.toolOutput(callId, start < 0 ? SKIPPED + output : tail.toString("utf8", start));
  }
}
