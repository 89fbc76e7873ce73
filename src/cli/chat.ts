import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { hasCode } from "../protocol/errors.js";
import { type AgentFlags, withAgent } from "./default-agents.js";
import { EXIT_CANCELLED, interruptible } from "./interrupt.js";
import { showTurn } from "./show-turn.js";
import { complain, note } from "./terminal.js";

/** A turn for each line of input, on a computer that stays warm between them. Resolves with the exit code. */
export function chatCommand(flags: AgentFlags): Promise<number> {
  const sessionId = flags.session ?? randomUUID();
  return withAgent(flags, async ({ agent, scripted }) => {
    const interactive = Boolean(process.stdin.isTTY);
    const lines = createInterface({
      input: process.stdin,
      output: process.stderr,
      terminal: interactive,
      prompt: "you> ",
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
    for await (const line of lines) {
      if (leaving) break;
      if (line.trim()) {
        inTurn = true;
        const status = await interruptible((signal) => {
          const events = agent.stream(line, { sessionId, signal, metadata: scripted ? { scripted } : undefined });
          return showTurn(events, flags.sandbox !== "none");
        }).catch((error: unknown) => {
          if (hasCode(error, "invalid_request")) complain(error.message);
          else if (!(error instanceof DOMException)) throw error;
        });
        failed ||= status !== "COMPLETED";
        inTurn = false;
      }
      prompt();
    }
    note(`${interactive ? "\n" : ""}To go on later, run the same command with: --session ${sessionId}`);
    if (interactive) return 0;
    return leaving ? EXIT_CANCELLED : Number(failed);
  }).finally(() => process.stdin.destroy());
}
