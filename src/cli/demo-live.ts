import { randomBytes } from "node:crypto";
import { z } from "zod";
import { TurnholdError } from "../core/errors.js";
import type { Run } from "../core/run.js";
import type { Usage } from "../core/turn.js";
import { addUsage, NO_USAGE } from "../core/usage.js";
import { HARNESSES, type HarnessKind } from "../harness/definitions.js";
import { tool } from "../tools/index.js";
import { DefaultAgent, hasKey, keyNames } from "./default-agents.js";
import { check, DemoCheckFailed, type DemoContext, destroyComputer, report } from "./demo-steps.js";
import { brief, count, note, print } from "./terminal.js";

export interface LiveFlags {
  agent?: HarnessKind;
  model?: string;
  maxTokens?: number;
}

/** Each request carries the harness's instructions and tools, some 20,000 tokens, and a turn takes two or three. */
const TURN_TOKENS = 150_000;
const TURN_SECONDS = 90;

/** Those of the harnesses that there is a key for. */
export function liveKinds(asked: readonly HarnessKind[], { model }: LiveFlags): HarnessKind[] {
  const kinds = asked.filter(hasKey);
  if (kinds.length === 0) {
    const remedy = `Set ${keyNames(asked)}, or leave out --live for the scripted model.`;
    throw new TurnholdError("credentials_missing", `--live calls the real model, and there is no key. ${remedy}`);
  }
  if (model !== undefined && kinds.length > 1)
    throw new TurnholdError("invalid_settings", "--model names a model of one harness. Say which with --agent.");
  for (const kind of asked.filter((each) => !hasKey(each))) {
    note(`${HARNESSES[kind].title} is not checked. To check it, set ${keyNames([kind])}.`);
  }
  return kinds;
}

export function announceLive({ maxTokens = TURN_TOKENS }: LiveFlags): void {
  note("Model: real, with your key. This costs money.");
  note(`Each harness takes 3 short turns. A turn is stopped at ${count(maxTokens, "token")} or ${TURN_SECONDS} s.`);
}

function tokensIn({ inputTokens, cacheReadTokens, outputTokens }: Usage): string {
  const cached = cacheReadTokens.toLocaleString("en");
  return `${count(inputTokens, "input token")} (${cached} from the cache) and ${count(outputTokens, "output token")}`;
}

/** Judges files and calls, never the model's words. Each finished run is added to `runs`, passed or not. */
async function checkHarness(kind: HarnessKind, demo: DemoContext, flags: LiveFlags, runs: Run[]): Promise<void> {
  const [word, label, name] = [1, 2, 3].map(() => randomBytes(4).toString("hex"));
  const stamped: string[] = [];
  const stamp = tool({
    name: "stamp",
    description: "Records a label.",
    inputSchema: z.object({ label: z.string() }),
    execute: (args) => `Recorded. Labels so far: ${stamped.push(args.label)}`,
  });
  const { model, maxTokens = TURN_TOKENS } = flags;
  const { db, sandbox, signal } = demo;
  const agent = new DefaultAgent(kind, { db, sandbox, model, maxTokens, modelRetries: 2, tools: [stamp] });
  const sessionId = `demo-${kind}-${name}`;

  const turn = async (step: string, title: string, lines: string[]): Promise<Run> => {
    const late = AbortSignal.timeout(TURN_SECONDS * 1000);
    const run = await agent.run(lines.join("\n"), { sessionId, signal: AbortSignal.any([signal, late]) });
    runs.push(run);
    signal.throwIfAborted();
    report(step, title, run);
    if (run.status !== "CANCELLED") return run;
    throw new TurnholdError(
      "turn_timeout",
      `The turn took over ${TURN_SECONDS} s. Try again, or name a faster --model.`,
    );
  };
  const holds = async (path: string, text: string | undefined): Promise<boolean> => {
    const written = runs.at(-1)?.changedFiles?.some((file) => file.path === path && file.change === "added");
    return written === true && (await agent.session(sessionId).read(path).text()).trim() === text;
  };

  const first = await turn("1", "Write a file in a new computer", [
    "This is a short test of your tools. I will ask for this word later. Until then, write it to no file.",
    `Remember word: ${word}`,
    'Now run this shell command, then answer "done".',
    `$ echo ${name} > name.txt`,
  ]);
  check(
    first.tools.length > 0 && (await holds("name.txt", name)),
    "the model ran a command, and its file was committed",
  );
  check(first.usage.inputTokens > 0 && first.usage.outputTokens > 0, "the tokens were counted");

  const second = await turn("2", "Call a tool that runs outside the computer", [
    'Call the tool stamp with these arguments, then answer "done".',
    `@ stamp {"label": "${label}"}`,
  ]);
  check(second.metadata.sandbox?.resumed === true, "the computer was resumed, not restored");
  check(stamped.includes(String(label)), "the tool ran in this process, with the model's arguments");

  await destroyComputer(demo, agent, sessionId);

  const third = await turn("3", "Go on in a new computer", [
    'Run this shell command with the word that I asked you to remember in place of {{word}}, then answer "done".',
    "$ cp name.txt copy.txt; echo {{word}} > word.txt",
  ]);
  check(
    third.metadata.sandbox?.resumed === false && (await holds("copy.txt", name)),
    "the first turn's file was still there",
  );
  check(await holds("word.txt", word), "the model knew a word that was only in the conversation");
}

function causeOf(error: unknown, last: Run | undefined): string {
  if (error instanceof TurnholdError) return `${error.code}: ${error.message}`;
  if (!(error instanceof DemoCheckFailed)) throw error;
  const calls = (last?.tools ?? []).map(
    ({ name, args, result = "" }) =>
      `\n  The model called ${name} ${brief(JSON.stringify(args), 200)}: ${brief(result, 200)}`,
  );
  return `It is not true that ${error.message}.${calls.join("")}\n  The model answered: ${brief(last?.content ?? "", 300)}`;
}

/** Checks each harness, even after another has failed. Resolves with the reason for each failure. */
export async function checkLive(kinds: readonly HarnessKind[], demo: DemoContext, flags: LiveFlags): Promise<string[]> {
  const failures: string[] = [];
  for (const kind of kinds) {
    const runs: Run[] = [];
    print(`\n${HARNESSES[kind].title}`);
    try {
      await checkHarness(kind, demo, flags, runs);
    } catch (error) {
      demo.signal.throwIfAborted();
      failures.push(`${HARNESSES[kind].title} failed. ${causeOf(error, runs.at(-1))}`);
    } finally {
      const model = runs.find((run) => run.model)?.model;
      const usage = runs.map((run) => run.usage).reduce(addUsage, NO_USAGE);
      print(`  Used ${tokensIn(usage)}${model ? ` of ${model}` : ""}.`);
    }
  }
  return failures;
}
