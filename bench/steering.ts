// How soon the model hears of a steer, an answer and a plan's approval, in a small workspace and in a large one.
import { createReadStream } from "node:fs";
import { join } from "node:path";
import type { ModelRequest, Reply } from "turnhold/testing";
import type { HarnessKind } from "../src/harness/definitions.js";
import { INPUTS, run } from "./inputs.js";
import { interleaved } from "./measure.js";
import type { Setting } from "./parts.js";
import { bound, compare, shown } from "./report.js";
import { HARNESSES, KINDS, type Session, SHELL_CALL, SMALL_WORKSPACE, Stage } from "./stage.js";

const ENDLESS = "Go on until I say so.";
const STEER = "That will do.";

/** When the model was first asked anything but to go on, since `watch`. */
class Requests {
  #firstAt: number | undefined;

  readonly script = ({ prompt }: ModelRequest): Reply | undefined => {
    if (prompt === ENDLESS) return { shell: "true" };
    this.#firstAt ??= performance.now();
    return undefined;
  };

  /** The time from the call of `work`, which has to complete a run, to that request. */
  async watch(work: () => Promise<{ status: string }>): Promise<number> {
    this.#firstAt = undefined;
    const started = performance.now();
    const { status } = await work();
    if (status !== "COMPLETED" || this.#firstAt === undefined) throw new Error(`The run is ${status}.`);
    return this.#firstAt - started;
  }
}

async function steered({ agent, id: sessionId }: Session, requests: Requests): Promise<number> {
  const events = agent.stream(ENDLESS, { sessionId });
  for (;;) {
    const { value: event } = await events.next();
    if (event.type !== "ToolCallCompleted") continue;
    return requests.watch(async () => {
      await agent.steer(event.runId, STEER);
      for await (const { type } of events) if (type === "RunCompleted") return { status: "COMPLETED" };
      return { status: "not completed" };
    });
  }
}

async function answered({ agent, id: sessionId }: Session, requests: Requests, mode?: "plan"): Promise<number> {
  const { runId, pendingApprovals } = await agent.run(mode ? SHELL_CALL : "? Which one | a | b", { sessionId, mode });
  const { id: callId = "", questions: [question] = [] } = pendingApprovals?.[0] ?? {};
  const answer = question ? { callId, answers: { [question.id]: "a" } } : { callId, approved: true };
  return requests.watch(() => agent.continue(runId, [answer]));
}

async function benchSession(session: Session, requests: Requests, name: string, rounds: number): Promise<void> {
  const { agent, id: sessionId } = session;
  const { steer, cold, question, plan } = await interleaved(
    { rounds, restMs: 200 },
    {
      steer: () => steered(session, requests),
      cold: () => session.end().then(() => requests.watch(() => agent.run(SHELL_CALL, { sessionId }))),
      question: () => answered(session, requests),
      plan: () => answered(session, requests, "plan"),
    },
  );
  await session.end();
  bound(`From steer() to the model, ${name}`, steer.median, "ms", 250, [shown(steer)]);
  compare(`From an answer to the model, ${name}`, question, ["cold turn", cold], { atMost: 1.25 });
  compare(`From a plan's approval to the model, ${name}`, plan, ["cold turn", cold], { atMost: 1.25 });
}

export default async function (setting: Setting): Promise<void> {
  const archive = join(setting.scratchDir, "workspace.tar");
  await run("tar", ["-cf", archive, "."], { cwd: await INPUTS.largeWorkspace() });
  const requests = new Requests();
  const stage = await Stage.start(setting, requests.script);
  const begin = (kind: HarnessKind): Session => stage.session(kind, { questions: true });
  try {
    for (const kind of KINDS) {
      const [small, large] = [begin(kind), begin(kind)];
      await small.turn(SMALL_WORKSPACE, "cold");
      await benchSession(small, requests, HARNESSES[kind], setting.rounds);
      await large.upload(createReadStream(archive));
      await benchSession(large, requests, `${HARNESSES[kind]}, 51,504 files`, Math.ceil(setting.rounds / 5));
    }
  } finally {
    await stage.close();
  }
}
