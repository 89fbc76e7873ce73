import type { z } from "zod";
import type { RunOptions } from "../../../agents/agent-options.js";
import { findRunHead, type Runner } from "../../../agents/runner.js";
import { noSuchComponent } from "../../../compose/catalog.js";
import { hasCode, TurnholdError } from "../../../core/errors.js";
import type { ComponentType, Run } from "../../../core/run.js";
import { type RunHead, readRunOutline } from "../../../queue/records.js";
import { noSessionToContinue } from "../../../queue/submit.js";
import { findSession } from "../../../sessions/records.js";
import { approvalsIn } from "../../../wire/answers.js";
import type { ComponentInfo } from "../../../wire/discovery.js";
import type { runFormSchema, SentAnswers } from "../../../wire/run-requests.js";
import { type Action, owns, type ScopedAccess } from "../../access/caller.js";
import type { AdmittedCall } from "../../http/route.js";
import type { RouteContext } from "../context.js";
import { noSuchRun } from "./frames.js";
import { askerOf } from "./view.js";

/** What every way of starting a run may send to say whose it is, and which version is to run it. */
type RunAddress = Pick<
  z.output<typeof runFormSchema>,
  "session_id" | "user_id" | "require_session" | "version" | "factory_input"
>;

/** The run routes have the same summaries for each kind, so the documentation tells them apart by these. */
const TAGS = { agent: "Runs", team: "Team runs", workflow: "Workflow runs" };

/** A kind of thing that has runs. The run routes are made once for each. */
export class RunTarget {
  readonly type: ComponentType;
  /** The path of its runs. */
  readonly path: string;
  readonly tag: string;
  readonly context: RouteContext;

  constructor(type: ComponentType, context: RouteContext) {
    this.type = type;
    this.path = `/${type}s/{${type}_id}/runs`;
    this.tag = TAGS[type];
    this.context = context;
  }

  access(...actions: Action[]): ScopedAccess {
    return { resource: `${this.type}s`, actions, id: `${this.type}_id` };
  }

  /** The component that the path names. Nothing is built. */
  async describe(call: AdmittedCall): Promise<ComponentInfo> {
    const id = call.param(`${this.type}_id`);
    const info = await this.context.service.catalog.describe(this.type, id, askerOf(call));
    if (info) return info;
    throw noSuchComponent(this.type, id);
  }

  /** The same for a new run, with the session and the user that the run is to have: credentials replace what was sent. */
  async open(
    call: AdmittedCall,
    sent: RunAddress,
  ): Promise<{ runner: Runner } & Pick<RunOptions, "sessionId" | "userId" | "requireSession">> {
    const { catalog } = this.context.service;
    const { require_session: requireSession, version, factory_input: factoryInput } = sent;
    const ids = { sessionId: call.caller.sessionId ?? sent.session_id, userId: call.caller.userId ?? sent.user_id };
    const opening = { ...askerOf(call), ...ids, version, factoryInput };
    try {
      return { runner: await catalog.open(this.type, call.param(`${this.type}_id`), opening), ...ids, requireSession };
    } catch (error) {
      if (!requireSession || ids.sessionId === undefined || !hasCode(error, "invalid_request")) throw error;
      // A factory's input goes with its session, and the lack of it is then not the cause.
      const session = await findSession(call.sql, ids.sessionId);
      throw session && session.userId === ids.userId ? error : noSessionToContinue(ids.sessionId);
    }
  }

  /** The component as this caller's next run in a run's session would get it, in the version that this run has. */
  async reopen(call: AdmittedCall, run: RunHead, refusal: string): Promise<Runner> {
    // A factory would otherwise build one user's run from another's claims.
    if ((call.caller.userId ?? run.userId) !== run.userId)
      throw new TurnholdError("permission_denied", `Run ${run.runId} is another user's, and ${refusal}`);
    const version = (await readRunOutline(call.sql, run.runId))?.metadata.agno_component_version;
    const address = { session_id: run.sessionId, user_id: run.userId, require_session: true };
    return (await this.open(call, { ...address, version: typeof version === "number" ? version : undefined })).runner;
  }

  /** Default: the run that the path names. Another user's, or another session's, is as good as none. */
  async findHead(call: AdmittedCall, sessionId?: string, runId = call.param("run_id")): Promise<RunHead | undefined> {
    const run = await findRunHead(await this.context.service.queue(), await this.describe(call), runId);
    return run && owns(call.caller, run) && (sessionId ?? run.sessionId) === run.sessionId ? run : undefined;
  }

  /** The same for a run that has to be there. */
  async head(call: AdmittedCall, sessionId?: string, runId = call.param("run_id")): Promise<RunHead> {
    const run = await this.findHead(call, sessionId, runId);
    if (run) return run;
    throw noSuchRun(runId);
  }

  /** Gives a paused run its answers. Resolves with the run as it was, and the index of its last event until then. */
  async continue(call: AdmittedCall, sent: SentAnswers): Promise<{ run: Run; lastIndex: number }> {
    const { runId } = await this.head(call, call.caller.sessionId ?? sent.session_id);
    const run = await readRunOutline(call.sql, runId);
    if (!run) throw noSuchRun(call.param("run_id"));
    const queue = await this.context.service.queue();
    const index = await queue.continue(runId, approvalsIn(sent, run.pendingApprovals), sent.answered_before);
    return { run, lastIndex: index - 1 };
  }
}
