import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { abortable } from "../core/abort.js";
import { hasCode } from "../core/errors.js";
import type { AgentClientFlags } from "./agent-client.js";
import { pastTypedAhead, showToEnd } from "./approvals.js";
import { withAgentClient } from "./choose-agent.js";
import { type InputFlags, readInputs } from "./inputs.js";
import { EXIT_CANCELLED, interruptible } from "./interrupt.js";
import { complain, note } from "./terminal.js";

const PROMPT = "you> ";

/** A turn for each line of input, on a computer that stays warm between them. Resolves with the exit code. */
export async function chatCommand(flags: AgentClientFlags & InputFlags): Promise<number> {
  let inputs = await readInputs(flags);
  const sessionId = flags.session ?? randomUUID();
  return withAgentClient(flags, async (agent) => {
    const interactive = Boolean(process.stdin.isTTY);
    const lines = createInterface({
      input: process.stdin,
      output: process.stderr,
      terminal: interactive,
      prompt: PROMPT,
    });
    let inTurn = false;
    let open = true;
    let leaving = false;
    const leave = (): void => {
      leaving = true;
      lines.close();
    };
    // In raw mode Ctrl-C is a key, not a signal.
    lines.on("SIGINT", () => (inTurn ? process.emit("SIGINT") : leave()));
    lines.once("close", () => (open = false));
    process.once("SIGTERM", leave).once("SIGHUP", leave);
    if (!interactive) process.once("SIGINT", leave);
    const prompt = (): void => void (interactive && open && lines.prompt());

    note(`Session ${sessionId} with ${agent.id}. Ctrl-C cancels a turn; Ctrl-D leaves.`);
    let failed = false;
    prompt();
    // From a pipe, an answer to an approval is a line too. One that was asked for but not used is kept for the next to ask.
    const input = lines[Symbol.asyncIterator]();
    let coming: Promise<IteratorResult<string>> | undefined;
    const nextLine = async (signal?: AbortSignal): Promise<string | undefined> => {
      coming ??= input.next();
      const { value } = await (signal ? abortable(coming, signal) : coming);
      coming = undefined;
      return value;
    };
    const ask = async (question: string, signal: AbortSignal): Promise<string | undefined> => {
      if (!interactive) return nextLine(signal);
      await pastTypedAhead();
      if (!open) return undefined;
      // Whole lines that were typed during the turn stay messages. Half a line would begin the answer.
      lines.write("", { ctrl: true, name: "e" });
      lines.write("", { ctrl: true, name: "u" });
      return new Promise((resolve) => {
        const end = (line?: string): void => {
          lines.off("close", end);
          signal.removeEventListener("abort", stop);
          resolve(line);
        };
        const stop = (): void => end();
        if (signal.aborted) return stop();
        signal.addEventListener("abort", stop);
        lines.once("close", end).question(question, { signal }, end);
      });
    };
    for (let line = await nextLine(); line !== undefined; line = await nextLine()) {
      if (leaving) break;
      const message = line;
      if (message.trim()) {
        inTurn = true;
        const status = await interruptible((signal) =>
          showToEnd(agent, agent.send(message, inputs, sessionId, signal), { signal, flags, ask }),
        ).catch((error: unknown) => {
          if (hasCode(error, "invalid_request")) complain(error.message);
          else if (!(error instanceof DOMException)) throw error;
        });
        failed ||= status !== "COMPLETED";
        // The session exists from its first run on. If someone deletes it, the chat must not go on in an empty one.
        if (status) inputs = { ...(status === "COMPLETED" ? {} : inputs), requireSession: true };
        inTurn = false;
      }
      prompt();
    }
    note(`${interactive ? "\n" : ""}To go on later, run the same command with: --session ${sessionId}`);
    if (interactive) return 0;
    return leaving ? EXIT_CANCELLED : Number(failed);
  }).finally(() => process.stdin.destroy());
}
