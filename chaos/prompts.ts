import type { ModelRequest, Reply } from "../src/testing/index.js";
import type { Habit } from "./plan.js";

/** What a turn does, and how its answer tells what it found. */

export const KEY = "sk-chaos-made-up";
export const LOG = "log";
export const ASK = ": ask;";
const HANG = ": hang;";

// It ends by leaving a process behind, for the next probe on the same computer to look for.
const PROBE = [
  "echo interfaces: $(ls /sys/class/net)",
  `echo keys: $(grep -ls '${KEY.replace(/.$/, "[$&]")}' /proc/[0-9]*/environ)`,
  "echo strays: $(grep -lsx tail /proc/[0-9]*/comm)",
  "echo processes: $(ls -d /proc/[0-9]* | wc -l)",
  "head -c 30000 /dev/urandom > noise",
  "tail -f /dev/null > /dev/null 2>&1 &",
].join("; ");

export function promptFor(turn: string, habits: readonly Habit[]): string {
  const marks = [habits.includes("ask") && ASK, habits.includes("hang") && HANG].filter(Boolean).join(" ");
  return `${marks} echo ${turn} >> ${LOG}; echo files: $(cat ${LOG}); ${habits.includes("probe") ? PROBE : ""}`.trim();
}

export const turnIn = (prompt: string): string => /echo (t\d+) >>/.exec(prompt)?.[1] ?? `"${prompt.slice(0, 40)}"`;

/** The model runs the prompt as a command, then answers with its output and with the turns that it was sent. */
export function replyTo({ prompt, prompts, toolResults, notes }: ModelRequest): Reply {
  if (toolResults.length === 0) return { shell: prompt };
  if (prompt.includes(HANG)) return { hang: true };
  // Told of the process that a probe leaves, it adds to its answer as it is asked to, and does not repeat it.
  if (notes.length > 0) return { text: "It is left running on purpose." };
  return { text: `${toolResults.join("\n")}\nconversation: ${prompts.map(turnIn).join(" ")}` };
}

/** The words on an answer's line of this name, if it has one. */
export function reported(answer: string, name: string): string[] | undefined {
  return new RegExp(`^${name}:(.*)$`, "m").exec(answer)?.[1]?.split(" ").filter(Boolean);
}
