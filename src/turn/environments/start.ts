import { type ErrorCode, TurnholdError } from "../../core/errors.js";
import type { RepositoryAccess } from "../../core/git.js";
import type { RunEvent } from "../../core/run.js";
import type { Attempt } from "../../queue/attempt.js";
import { adoptEnvironment } from "../../sessions/adopt-environment.js";
import { type EnvironmentRecord, environmentsByKey, type RepositorySource } from "../../sessions/environments.js";
import { saveWorkspace } from "../../sessions/records.js";
import { resolveRef } from "../../workspace/sources/repository.js";
import { repositoryAccess } from "../repository-access.js";
import { endOpenCalls } from "../resume.js";
import type { AdoptedEnvironment, SandboxedAgent } from "../sandboxed-agent.js";
import { attendBuild, awaitBuild, orderBuild } from "./build.js";
import { type EnvironmentPlace, placeOf } from "./key.js";

/** How a new session with `cache` comes by an environment, before it has a computer. */

/** After a build has failed, no other is begun for this long unless somebody waits for its very result. */
const REST_SECONDS = 600;
/** An environment can be dropped or replaced between any two steps. */
const TRIES = 3;
/** A session that set up by itself would fail in the same way. */
const OWN_FAULTS: ErrorCode[] = ["setup_failed", "checkpoint_too_large", "workspace_full", "out_of_memory"];

interface Start {
  attempt: Attempt;
  agent: SandboxedAgent;
  source: RepositorySource;
  access: RepositoryAccess;
  place: EnvironmentPlace;
}

type Target = AdoptedEnvironment["target"];

/**
 * Gives the session its environment, which it waits for if there is none. Resolves with what is left to do in the
 * computer. That is undefined if the environment is just what was asked for, and is now the recovery point, or if the
 * session has to set up by itself.
 */
export async function startFromEnvironment(
  attempt: Attempt,
  agent: SandboxedAgent,
): Promise<AdoptedEnvironment | undefined> {
  const { request, workspace, checkpointId } = attempt.claim;
  const source = (request.workspace ?? workspace) as RepositorySource | null;
  const access = source?.cache && !checkpointId && repositoryAccess({ attempt, agent });
  if (!source || !access) return undefined;
  return attempt.step("environment", async () => {
    const place = await placeOf(agent, source, attempt.context).catch((error: unknown) =>
      agent.computers.handBack(attempt, "unstarted", error),
    );
    const start = { attempt, agent, source, access, place };
    for (let tries = 0; tries < TRIES; tries++) {
      // Afresh after a wait. It also proves that this run's own token can read the repository.
      const [{ commit, ...names }, known] = await Promise.all([
        resolveRef(source.origin, access, attempt.signal),
        environmentsByKey(attempt.db, place.key),
      ]);
      if (!commit) return undefined;
      const target = { commit, ...names };
      const ready = known.find(({ status }) => status === "ready");
      const obstacle = await (ready ? refusalOf(ready, access) : waitForBuild(start, target));
      if (obstacle)
        return void attempt.report.warn(`The session did not start from a prepared environment: ${obstacle}`);
      const adopted = ready && (await adopt(start, ready, target));
      if (!adopted) continue;
      if (isAged(ready, agent)) await rebuild(start, ready);
      return adopted.isExact ? undefined : adopted;
    }
    return void attempt.report.warn("The session did not start from a prepared environment: it was dropped meanwhile");
  });
}

const isAged = ({ ageSeconds = 0 }: EnvironmentRecord, agent: SandboxedAgent): boolean =>
  ageSeconds > agent.maxAgeSeconds;

const hasJustFailed = ({ status, ageSeconds = 0, error }: EnvironmentRecord, agent: SandboxedAgent): boolean =>
  status === "failed" && error?.code !== "run_unclaimed" && ageSeconds < Math.min(REST_SECONDS, agent.maxAgeSeconds);

/** In a scope of several users, one may be allowed a submodule that another is not. */
async function refusalOf({ source }: EnvironmentRecord, access: RepositoryAccess): Promise<string | undefined> {
  for (const url of source.submodules ?? []) {
    if (await access.refusalOfSubmodule(url)) return "it holds a submodule that this run may not fetch";
  }
  return undefined;
}

/** Says why there is no environment, if the build has failed. */
async function waitForBuild({ attempt, agent, source, place }: Start, target: Target): Promise<string | undefined> {
  const { context, report, slot, signal } = attempt;
  const isOnDefault = source.origin.ref === undefined || (target.branch ?? "") === target.defaultBranch;
  const ordered = await attempt.write((tx) =>
    orderBuild(tx, agent, {
      ...{ place, context, source: { ...source, origin: { ...source.origin, ref: undefined } } },
      suffices: (it) => it.status !== "failed" || (!isOnDefault && hasJustFailed(it, agent)),
    }),
  );
  let build: EnvironmentRecord | undefined = ordered;
  if (ordered.status === "building") {
    attendBuild(agent, ordered);
    const wait = async (): Promise<EnvironmentRecord | undefined> => {
      await report.announce({ type: "WorkspaceProgress", stage: "environment", message: "Preparing the environment" });
      return awaitBuild(agent, ordered, (event) => passOn(attempt, event), signal);
    };
    build = await slot.lendUntilVacancy(ordered.environmentId, wait, signal);
    await endOpenCalls(report);
  }
  if (build?.status !== "failed") return undefined;
  const { error } = build;
  // Another ref may mend what is wrong with the default branch, and another user may have the token that was missing.
  const wouldRecur = isOnDefault && build.source.origin.ref === undefined && build.askedBy === context.userId;
  if (error && wouldRecur && OWN_FAULTS.includes(error.code)) throw new TurnholdError(error.code, error.message);
  return `its build ${error ? `failed with ${error.code}` : "was cancelled"}`;
}

/** Shows the build's set-up and progress on a run that waits for it. */
async function passOn({ report }: Attempt, event: RunEvent): Promise<void> {
  const {
    runId: _run,
    sessionId: _session,
    componentType: _type,
    componentId: _id,
    index: _index,
    createdAt: _at,
    ...body
  } = event;
  if (body.type === "ToolCallStarted") await report.emit({ type: "toolStarted", ...body.tool });
  if (body.type === "ToolCallOutput") await report.emit({ type: "toolOutput", id: body.callId, output: body.output });
  if (body.type === "ToolCallCompleted") await report.emit({ type: "toolCompleted", ...body.tool });
  if (body.type === "WorkspaceProgress" || body.type === "EgressRefused" || body.type === "PushRefused")
    await report.announce(body);
}

/** Undefined if the environment has gone. */
async function adopt(
  { attempt, agent, source }: Start,
  environment: EnvironmentRecord,
  target: Target,
): Promise<(AdoptedEnvironment & { isExact: boolean }) | undefined> {
  const { claim, report } = attempt;
  const { commit, branch, submodules } = environment.source;
  const hasSameCommit = target.commit === commit;
  const isExact = hasSameCommit && target.branch === branch;
  const started = { ...source, commit: target.commit, branch: target.branch, submodules };
  const checkpointId = await attempt.write(async (tx) => {
    const announce = agent.announce && Boolean(source.setup);
    const id = await adoptEnvironment(tx, environment, { ...claim, hasSameCommit, isExact, announce });
    if (id && isExact) await saveWorkspace(tx, claim.sessionId, started);
    return id;
  });
  if (!checkpointId) return undefined;
  claim.workspace = started;
  if (isExact) claim.checkpointId = checkpointId;
  report.preparedEnvironment = { environmentId: environment.environmentId, refreshed: !hasSameCommit };
  for (const warning of environment.warnings ?? []) report.warn(warning);
  return { checkpointId, target, hasSameCommit, isExact };
}

/** In the background, and from the ref that the old one has. */
async function rebuild({ attempt, agent, place }: Start, old: EnvironmentRecord): Promise<void> {
  const suffices = (it: EnvironmentRecord): boolean =>
    it.status === "ready" ? !isAged(it, agent) : it.status === "building" || hasJustFailed(it, agent);
  const order = { place, source: old.source, context: attempt.context, suffices };
  attendBuild(agent, await attempt.write((tx) => orderBuild(tx, agent, order)));
}
