import { EXIT_CODES } from "./approvals.js";
import { type AgentFlags, withAgent } from "./default-agents.js";
import { openFile } from "./inputs.js";
import { interruptible } from "./interrupt.js";
import { complain, count, print } from "./terminal.js";

export interface UploadFlags extends AgentFlags {
  session: string;
  to: string;
  extract?: boolean;
}

/** Adds files to a session's workspace. Resolves with the exit code. */
export async function uploadCommand(paths: string[], flags: UploadFlags): Promise<number> {
  const { session, to, extract } = flags;
  const opened = await Promise.all(paths.map(openFile));
  const files = opened.map((content) => ({ path: extract ? to : `${to}/${content.name}`, content, extract }));
  return withAgent({ ...flags, warmSeconds: 0, callsModel: false }, ({ agent }) =>
    interruptible(async (signal) => {
      const { status, error, changedFileCount = 0 } = await agent.session(session).upload(files, { signal });
      if (error) complain(`${error.code}: ${error.message}`);
      if (status === "COMPLETED") print(`Session ${session}: ${count(changedFileCount, "file")} changed.`);
      return EXIT_CODES[status];
    }),
  );
}
