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
}

/** Adds files to a session's workspace. Resolves with the exit code. */
export async function uploadCommand(paths: string[], flags: UploadFlags): Promise<number> {
  const { session, to, extract } = flags;
  const opened = await Promise.all(paths.map((path) => openFile(path)));
  const twice = opened.find(({ name }, at) => opened.findIndex((other) => other.name === name) < at);
  if (twice && !extract)
    throw new TurnholdError("invalid_request", `Two files are named ${twice.name}. Upload each with its own --to.`);
  const files = opened.map((content) => ({ path: extract ? to : `${to}/${content.name}`, content, extract }));
  return withCorrespondent({ ...flags, warmSeconds: 0, callsModel: false }, (agent) =>
    interruptible(async (signal) => {
      for await (const { status, error_type, content, changed_file_count = 0 } of agent.upload(
        session,
        files,
        signal,
      )) {
        if (error_type) complain(`${error_type}: ${content}`);
        if (status !== "COMPLETED") return EXIT_CODES[status];
        print(`Session ${session}: ${count(changed_file_count, "file")} changed.`);
      }
      return 0;
    }),
  );
}
