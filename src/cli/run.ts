import { text } from "node:stream/consumers";
import { TurnholdError } from "../protocol/errors.js";
import { EXIT_CODES, seeThrough } from "./approvals.js";
import { withCorrespondent } from "./choose-agent.js";
import type { CorrespondentFlags } from "./correspondent.js";
import { type InputFlags, readInputs } from "./inputs.js";
import { interruptible } from "./interrupt.js";

async function readMessage(words: string[]): Promise<string> {
  const piped = words.join() === "-" || (words.length === 0 && !process.stdin.isTTY);
  const message = piped ? await text(process.stdin) : words.join(" ");
  if (message.trim()) return message;
  throw new TurnholdError("invalid_request", 'There is no message. Try: turnhold run "List the files" --session s1');
}

/** One turn. Resolves with the exit code. */
export async function runCommand(
  words: string[],
  flags: CorrespondentFlags & InputFlags & { json?: boolean },
): Promise<number> {
  const message = await readMessage(words);
  const inputs = await readInputs(flags);
  // A warm computer would end with this process, a moment later.
  return withCorrespondent({ ...flags, warmSeconds: 0 }, (agent) =>
    interruptible(async (signal) => {
      const events = agent.send(message, inputs, flags.session, signal);
      return EXIT_CODES[await seeThrough(agent, events, { signal, json: flags.json })];
    }),
  );
}
