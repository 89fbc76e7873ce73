import type { ReactNode } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { ToolCallView } from "./tool-call.js";

/** A person's command, shown as the agent's are. `printed` is the end of its output so far. */
export function ExecRun({ run, printed }: { run: RunSummary; printed: string | undefined }): ReactNode {
  const { exec, status } = run;
  if (!exec && status !== "RUNNING" && !printed) return null;
  const tool = {
    tool_name: "Command",
    tool_args: { command: run.run_input },
    result: exec ? exec.stdout + exec.stderr : null,
    tool_call_error: exec !== undefined && exec.exit_code !== 0,
  };
  return (
    <>
      <ToolCallView {...{ tool, status }} soFar={exec ? undefined : printed} isOwn />
      {exec && exec.exit_code !== 0 && (
        <small>{exec.timed_out ? "It took too long, and was ended." : `Exit code ${exec.exit_code}`}</small>
      )}
    </>
  );
}
