import { isUtf8 } from "node:buffer";
import { buffer } from "node:stream/consumers";
import { TurnholdError } from "../core/errors.js";
import type { AgentClientFlags } from "./agent-client.js";
import { type ChoiceFlags, splitChoices } from "./choices.js";
import { withAgentClient } from "./choose-agent.js";
import { withoutRebuild } from "./environments/age.js";
import { type InputFlags, readInputs } from "./inputs.js";
import { keyboard } from "./keyboard.js";
import { oneTurn } from "./one-turn.js";

async function readStandardInput(): Promise<string> {
  const bytes = await buffer(process.stdin);
  if (isUtf8(bytes)) return new TextDecoder().decode(bytes);
  throw new TurnholdError(
    "invalid_request",
    "Standard input is not UTF-8. Convert it, or send the file with --attach.",
  );
}

async function readMessage(words: string[]): Promise<string> {
  const piped = words.join() === "-" || (words.length === 0 && !process.stdin.isTTY);
  const message = piped ? await readStandardInput() : words.join(" ");
  if (message.trim()) return message;
  throw new TurnholdError("invalid_request", 'There is no message. Try: turnhold run "List the files" --session s1');
}

/** One turn. Resolves with the exit code. */
export async function runCommand(
  words: string[],
  given: AgentClientFlags & InputFlags & ChoiceFlags & { json?: boolean },
): Promise<number> {
  const { flags, choices } = splitChoices(given);
  const { json, session } = flags;
  const message = await readMessage(words);
  const inputs = { ...(await readInputs(flags)), ...choices };
  const { model, maxTokens } = choices;
  return withAgentClient(
    flags,
    (agent) => oneTurn(agent, (stop) => agent.send(message, inputs, session, stop), { json }),
    // A warm computer would end with this process, a moment later.
    {
      model,
      maxTokens,
      warmSeconds: 0,
      maxAge: withoutRebuild(flags, inputs.workspace),
      questions: !json && keyboard.interactive,
    },
  );
}
