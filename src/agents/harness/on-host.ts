import { mkdir, rm, writeFile } from "node:fs/promises";
import { join, resolve } from "node:path";
import { UPLOADS_PATH } from "../../core/layout.js";
import type { EmitTurnEvent } from "../../core/turn.js";
import { HARNESSES } from "../../harness/definitions.js";
import type { TurnHost, TurnRequest } from "../../harness/turn.js";
import { bytesIn, readAttachments } from "../../queue/attachments.js";
import type { Attempt } from "../../queue/attempt.js";
import type { Turn, TurnAnswer } from "../../turn/external-turn.js";
import { harnessRequest } from "../../turn/harness-request.js";
import { planNote } from "../../turn/plan.js";
import type { HarnessSetup } from "../../turn/sandboxed-agent.js";
import { SteerFeed } from "../../turn/steer-feed.js";
import { ToolApprovals } from "../../turn/tool-approvals.js";
import { resolveAccess } from "./credentials.js";
import type { HarnessOptions } from "./options.js";

/** One turn of a harness without a sandbox, in a process of its own. */
export async function runHarnessOnHost(
  turn: Turn,
  attempt: Attempt,
  setup: HarnessSetup,
  { common, native }: HarnessOptions<unknown, object>,
): Promise<TurnAnswer> {
  const definition = HARNESSES[setup.settings.kind];
  const cwd = resolve(common.cwd ?? ".");
  // With no key of the agent's own, the harness finds the operator's key or login as it would in a terminal.
  const access = await resolveAccess(definition, common, attempt.context, {});
  const approvals = new ToolApprovals(attempt, setup);
  const uploads = new HostUploads(cwd);
  const feed = new SteerFeed(attempt, async ({ steerId, attachments, firstPosition }) => {
    const release = await attempt.memory.hold(bytesIn(attachments));
    const reading = readAttachments(attempt.db, turn.runId, attachments, firstPosition);
    return reading.then((files) => uploads.write(steerId, files)).finally(release);
  });
  const host: TurnHost = {
    decide: (call) => approvals.decide(call),
    callTool: (call) => approvals.callTool(call),
    steers: (asked) => feed.steers(asked),
  };
  const emit: EmitTurnEvent = (event) =>
    event.type === "steerRead" ? attempt.steering.markReadById(event.steerId) : turn.emit(event);
  const harness = await definition.adapter({ sandboxed: false, cwd, env: { ...process.env, ...common.env } }, native);
  try {
    const request: TurnRequest = {
      ...harnessRequest(attempt, setup),
      ...{ access, nativeId: turn.nativeId, providerTools: true },
      attachments: await uploads.write(turn.runId, turn.attachments),
      steers: await feed.waiting(),
      ...(attempt.claim.saved !== null && { resumed: { answer: "" }, note: planNote(attempt) }),
    };
    return await harness.turn(request, emit, turn.signal, host);
  } finally {
    await feed.end();
    await harness.close();
    if (!common.keepUploads) await uploads.remove();
  }
}

/** A turn's attachments, below the folder that a harness on the host works in. */
class HostUploads {
  readonly #root: string;
  readonly #folders: string[] = [];

  constructor(cwd: string) {
    this.#root = join(cwd, UPLOADS_PATH);
  }

  async write(folder: string, files: Turn["attachments"]): Promise<string[]> {
    if (files.length === 0) return [];
    const dir = join(this.#root, folder);
    this.#folders.push(dir);
    await mkdir(dir, { recursive: true, mode: 0o700 });
    await writeFile(join(this.#root, ".gitignore"), "*\n");
    for (const { name, content } of files) await writeFile(join(dir, name), content);
    return files.map(({ name }) => join(dir, name));
  }

  async remove(): Promise<void> {
    for (const dir of this.#folders) await rm(dir, { recursive: true, force: true });
  }
}
