import { stat } from "node:fs/promises";
import { TurnholdError } from "../protocol/errors.js";
import { EXIT_CODES } from "./approvals.js";
import { withCorrespondent } from "./choose-agent.js";
import type { CorrespondentFlags } from "./correspondent.js";
import { openFile } from "./inputs.js";
import { interruptible } from "./interrupt.js";
import { complain, count, print } from "./terminal.js";

export interface UploadFlags extends CorrespondentFlags {
  session: string;
  to: string;
  extract?: boolean;
  ifVersion?: string;
}

/** Adds files to a session's workspace. Resolves with the exit code. */
export async function uploadCommand(paths: string[], flags: UploadFlags): Promise<number> {
  const { session, to, extract, ifVersion } = flags;
  if (paths.length > 1 && !["absent", "any", undefined].includes(ifVersion))
    throw new TurnholdError("invalid_request", "A version is one file's. Upload each with its own --if-version.");
  const opened = await Promise.all(paths.map((path) => openFile(path)));
  const twice = opened.find(({ name }, at) => opened.findIndex((other) => other.name === name) < at);
  if (twice && !extract)
    throw new TurnholdError("invalid_request", `Two files are named ${twice.name}. Upload each with its own --to.`);
  const modes = await Promise.all(paths.map(async (path) => (await stat(path)).mode));
  const files = opened.map((content, at) => ({
    path: extract ? to : `${to}/${content.name}`,
    content,
    extract,
    ifVersion,
    // Never false: a copy that lost its mode on the way here must not take it from the workspace's.
    executable: !extract && (modes[at] ?? 0) & 0o100 ? true : undefined,
  }));
  return withCorrespondent({ ...flags, warmSeconds: 0, callsModel: false }, (agent) =>
    interruptible(async (signal) => {
      let exitCode = 0;
      for await (const run of agent.upload(session, files, signal)) {
        const { status, error_type, content, changed_file_count = 0 } = run;
        if (error_type) complain(`${error_type}: ${String(content).replace("ifVersion", "--if-version")}`);
        if (status === "COMPLETED") print(`Session ${session}: ${count(changed_file_count, "file")} changed.`);
        else exitCode ||= EXIT_CODES[status];
      }
      return exitCode;
    }),
  );
}
