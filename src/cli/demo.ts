import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import { TurnholdError } from "../core/errors.js";
import type { Run } from "../core/run.js";
import { HARNESS_KINDS, HARNESSES, type HarnessKind, isHarnessVariable } from "../harness/definitions.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import { ScriptedModel } from "../testing/index.js";
import { chooseSandbox, type SandboxFlags } from "./choose-sandbox.js";
import { type DatabaseFlags, withDatabase } from "./database.js";
import { DefaultAgent, MADE_UP_KEY, scriptedUrl } from "./default-agents.js";
import { announceLive, checkLive, type LiveFlags, liveKinds } from "./demo-live.js";
import { check, DemoCheckFailed, type DemoContext, destroyComputer, hasComputer, report } from "./demo-steps.js";
import { cancellable } from "./interrupt.js";
import { ensure } from "./setup/ensure.js";
import { note, print } from "./terminal.js";

export type DemoFlags = DatabaseFlags & SandboxFlags & LiveFlags & { live?: boolean };

interface ScriptedDemo extends DemoContext {
  model: ScriptedModel;
  /** The flags that give another process the same database and sandbox. */
  flags: string[];
}

/** One line that changes with any name, byte, mode, link or modification time in the workspace. */
const FINGERPRINT =
  "$ (find . -mindepth 1 -printf '%p %m %l %T@\\n' | sort; find . -type f | sort | xargs cat) | sha256sum | sed 's/^/tree:/'";

const fingerprintIn = (text: string): string | undefined => /tree:([0-9a-f]{64})/.exec(text)?.[1];

/** Runs a turn through the CLI in a process of its own, which is given the scripted model and none of the user's keys. */
async function runElsewhere(
  { model, flags, signal }: ScriptedDemo,
  sessionId: string,
  message: string,
): Promise<string> {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !isHarnessVariable(name)));
  for (const kind of HARNESS_KINDS) {
    env[HARNESSES[kind].keyVariables[0]] = MADE_UP_KEY;
    env[HARNESSES[kind].urlVariable] = scriptedUrl(model, kind);
  }
  const args = [fileURLToPath(new URL("main.js", import.meta.url)), "run", message, "--json", "--session", sessionId];
  const output = await new Promise<string>((resolve, reject) => {
    execFile(process.execPath, [...args, ...flags], { env, signal }, (error, stdout) =>
      stdout ? resolve(stdout) : reject(error),
    );
  });
  return z.object({ run_id: z.string() }).parse(JSON.parse(output)).run_id;
}

async function demonstrate(kind: HarnessKind, demo: ScriptedDemo): Promise<void> {
  const { db, sandbox, model, signal } = demo;
  const agent = new DefaultAgent(kind, { db, sandbox, apiKey: MADE_UP_KEY, baseUrl: scriptedUrl(model, kind) });
  const word = randomBytes(4).toString("hex");
  const sessionId = `demo-${kind}-${word}`;
  const turn = async (message: string): Promise<Run> => {
    const run = await agent.run(message, { sessionId, signal, metadata: { scripted: true } });
    signal.throwIfAborted();
    return run;
  };
  const history = (): string => JSON.stringify(model.requests.at(-1)?.prompts);
  const prompts = [
    `Start the project.\n$ mkdir src && echo ${word} > src/note.txt && ln -s src/note.txt note && cat note`,
    `Add a script.\n$ echo 'cat note' > show.sh && chmod +x show.sh && sh show.sh\n${FINGERPRINT}`,
    `Is it all still there?\n${FINGERPRINT}`,
    "Wreck it.\n$ rm -r src && echo oops > show.sh && touch stray && ls\n$ sleep 600",
    `Did that change anything?\n${FINGERPRINT}`,
  ] as const;
  print(`\n${HARNESSES[kind].title}`);

  const first = report("1", "Write files in a new computer", await turn(prompts[0]));
  check(
    first.content.includes(word) && first.metadata.sandbox?.resumed === false,
    "the files were written and committed",
  );

  const second = report("2", "Go on in the same computer", await turn(prompts[1]));
  const tree = fingerprintIn(second.content);
  check(second.metadata.sandbox?.resumed === true, "the computer was resumed, not restored");
  check(second.content.includes(word) && tree !== undefined, "it read the first turn's file");

  await destroyComputer(demo, agent, sessionId);

  const third = await agent.getRun(await runElsewhere(demo, sessionId, prompts[2]));
  if (!third) throw new DemoCheckFailed("the other process stored no run");
  report("3", "Go on in a new process and a new computer", third);
  check(fingerprintIn(third.content) === tree, "names, bytes, modes, links and times are the same");
  const nativeId = first.metadata.conversation?.nativeId;
  check(third.metadata.conversation?.nativeId === nativeId, `the harness resumed its own conversation, ${nativeId}`);
  check(history() === JSON.stringify(prompts.slice(0, 3)), "the model was sent all three turns");

  let fourth: Run | undefined;
  let wrecked = false;
  for await (const event of agent.stream(prompts[3], { sessionId, signal, metadata: { scripted: true } })) {
    if (event.type === "ToolCallCompleted") wrecked ||= event.tool.result.includes("stray");
    else if (event.type === "ToolCallStarted" && wrecked) fourth = await agent.cancel(event.runId);
    else if (event.type === "RunError") throw new TurnholdError(event.error.code, event.error.message);
  }
  signal.throwIfAborted();
  if (fourth) report("4", "Add, edit and delete files, then cancel", fourth);
  check(
    fourth?.status === "CANCELLED" && !(await hasComputer(demo, sessionId)),
    "the run was cancelled, and its computer is gone",
  );
  const draft = fourth?.draft && agent.session(sessionId).read("show.sh", { at: fourth.runId });
  check((await draft?.text()) === "oops\n", "its work can still be read, as a draft");

  const fifth = report("5", "Look again", await turn(prompts[4]));
  check(fingerprintIn(fifth.content) === tree, "the cancelled turn changed none of the session's files");
  check(history() === JSON.stringify(prompts.toSpliced(3, 1)), "and left nothing in the conversation");
}

/** Resolves with the reason for each failure. `flags` give another process the same database and sandbox. */
async function checkScripted(kinds: readonly HarnessKind[], demo: DemoContext, flags: string[]): Promise<string[]> {
  const model = await ScriptedModel.start();
  try {
    for (const kind of kinds) await demonstrate(kind, { ...demo, model, flags });
    return [];
  } catch (error) {
    if (!(error instanceof DemoCheckFailed)) throw error;
    return [`A check failed: ${error.message}.`];
  } finally {
    await model.close();
  }
}

/** Shows, with each real harness, a session surviving the loss of its computer. Resolves with the exit code. */
export async function demoCommand(flags: DemoFlags): Promise<number> {
  if (flags.sandbox === "none")
    throw new TurnholdError("invalid_settings", "The demo needs a sandbox: docker or local.");
  if (!flags.live && (flags.model !== undefined || flags.maxTokens !== undefined))
    throw new TurnholdError("invalid_settings", "--model and --max-tokens are for a real model. Add --live.");
  const asked = flags.agent ? [flags.agent] : HARNESS_KINDS;
  const kinds = flags.live ? liveKinds(asked, flags) : asked;
  await ensure(["postgres", ...kinds], { dataDir: flags.dataDir });
  const sandbox = (await chooseSandbox(flags)) as Sandbox;
  if (flags.live) announceLive(flags);
  else note("Model: scripted, on loopback, so no key is used. The harnesses, the sandbox and Postgres are real.");
  return cancellable(async (signal) => {
    // Its own database, so that the demo leaves nothing in the user's.
    const dataDir = flags.dataDir ?? (await mkdtemp(join(tmpdir(), "turnhold-demo-")));
    const shared = [
      "--data-dir",
      dataDir,
      "--sandbox",
      sandbox.provider.kind,
      ...(flags.image ? ["--image", flags.image] : []),
    ];
    try {
      const failures = await withDatabase({ dataDir }, (db) => {
        const demo = { db, sandbox, signal };
        return flags.live ? checkLive(kinds, demo, flags) : checkScripted(kinds, demo, shared);
      });
      print(`\n${failures.join("\n") || "Every check passed."}`);
      return failures.length > 0 ? 1 : 0;
    } finally {
      if (flags.dataDir === undefined) await rm(dataDir, { recursive: true, force: true });
    }
  });
}
