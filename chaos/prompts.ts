import type { ModelRequest, Reply } from "../src/testing/index.js";
import type { Habit } from "./plan.js";

/** What a turn does, and how its answer tells what it found. */

export const KEY = "sk-chaos-made-up";
export const LOG = "log";
export const ASK = ": ask;";

/** Long enough that a turn of several steps has savepoints, and that faults land between them. */
const STEP_MS = 120;
/** In the note with which a retry goes on from a draft. */
const RETRY_NOTE = "Your last try";

// It ends by leaving a process behind, for the next probe on the same computer to look for.
const PROBE = [
  "echo interfaces: $(ls /sys/class/net)",
  `echo keys: $(grep -ls '${KEY.replace(/.$/, "[$&]")}' /proc/[0-9]*/environ)`,
  "echo strays: $(grep -lsx tail /proc/[0-9]*/comm)",
  "echo processes: $(ls -d /proc/[0-9]* | wc -l)",
  "head -c 30000 /dev/urandom > noise",
  "tail -f /dev/null > /dev/null 2>&1 &",
].join("; ");

/** What a prompt asks for. Each step appends one line to the log. */
export interface Task {
  id: string;
  steps: number;
  habits: readonly Habit[];
}

export const promptFor = ({ id, steps, habits }: Task): string => `Do ${id} in ${steps} steps: ${habits.join(" ")}.`;

export function taskIn(prompt: string): Task {
  const [, id = `"${prompt.slice(0, 40)}"`, steps = 0, habits = ""] =
    /Do (t\d+) in (\d+) steps: (.*)\./.exec(prompt) ?? [];
  return { id, steps: Number(steps), habits: habits.split(" ") as Habit[] };
}

/** The step that needs an approval, and after which the model hangs, in a task with those habits. */
export const middleOf = ({ steps }: Task): number => Math.ceil(steps / 2);

export const lineOf = ({ id }: Task, step: number): string => `${id}.${step}`;

/** What the model says before each call, in a task of several steps. */
export const NARRATION = /^Step (\d+)\.$\n*/gm;

/** The last step that this text has the output of. A command does not hold the words that it prints. */
export const lastDoneIn = (text: string): number =>
  Math.max(0, ...[...text.matchAll(/step (\d+) done/g)].map(([, step]) => Number(step)));

/** The step that a request asks for. The one after the last is the answer. */
export function stepAskedBy({ prompt, toolResults, notes }: ModelRequest): number {
  const told = [...toolResults, ...notes].join("\n");
  return 1 + Math.max(lastDoneIn(told), /denied (this call|it)/.test(told) ? middleOf(taskIn(prompt)) : 0);
}

/** Only a call that was cut off may have had its effect with no result. Any other repeat has to show in the log. */
function mayHaveRun({ raw, notes }: ModelRequest, line: string): boolean {
  const note = notes.at(-1) ?? "";
  return note.includes(RETRY_NOTE) || (raw.includes(`echo ${line} >>`) && !note.includes("has not run"));
}

function commandFor(request: ModelRequest, task: Task, step: number): string {
  const line = lineOf(task, step);
  return [
    task.habits.includes("ask") && step === middleOf(task) && ASK,
    mayHaveRun(request, line) && `grep -qsxF ${line} ${LOG} ||`,
    `echo ${line} >> ${LOG}; echo step $((${step})) done;`,
    step === task.steps && `echo files: $(cat ${LOG});`,
    step === task.steps && task.habits.includes("probe") && PROBE,
  ]
    .filter(Boolean)
    .join(" ");
}

/** The model takes the task's next step, and at the end answers with the last output and the tasks that it was sent. */
export function replyTo(request: ModelRequest): Reply {
  const { prompt, prompts, toolResults, notes, raw } = request;
  const [task, step] = [taskIn(prompt), stepAskedBy(request)];
  const isRetry = notes.some((note) => note.includes(RETRY_NOTE));
  if (task.habits.includes("hang") && step > middleOf(task) && !isRetry) return { hang: true };
  if (step <= task.steps) {
    const call = { shell: commandFor(request, task, step) };
    if (task.steps === 1) return call;
    return { parts: [{ text: `Step ${step}.`, phase: "commentary" }, call], pace: { firstTokenMs: STEP_MS } };
  }
  const heading = `The answer to ${task.id}:`;
  // Told of the process that a probe leaves, it adds to its answer as it is asked to, and does not repeat it.
  if (raw.lastIndexOf(heading) > raw.lastIndexOf(RETRY_NOTE)) return { text: "It is left running on purpose." };
  return {
    text: `${heading}\n${toolResults.at(-1)}\nconversation: ${prompts.map((each) => taskIn(each).id).join(" ")}`,
  };
}

/** The words on an answer's line of this name, if it has one. */
export function reported(answer: string, name: string): string[] | undefined {
  return new RegExp(`^${name}:(.*)$`, "m").exec(answer)?.[1]?.split(" ").filter(Boolean);
}

/** A key is resolved as each attempt begins, so it can tell the model's server whose request it has. */
export const keyFor = (runId: string): string => `${KEY}_${runId}_${Date.now()}`;

export function attemptOf({ headers }: ModelRequest): { runId: string; beganAt: number } {
  const [, runId = "", beganAt] = String(headers["x-api-key"] ?? headers.authorization).split("_");
  return { runId, beganAt: Number(beganAt) };
}
