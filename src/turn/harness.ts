import { hash } from "node:crypto";
import type { EmitTurnEvent, RequestedCall } from "../core/turn.js";
import type { RelayTurn } from "../gateway/relay.js";
import type { TurnEnd } from "../guest/protocol/messages.js";
import { misbehaved } from "../guest/protocol/mux/frames.js";
import { HARNESSES, type HarnessSettings } from "../harness/definitions.js";
import type { ModelAccess, TurnHost, TurnRequest } from "../harness/turn.js";
import { cancelled } from "../queue/lease.js";
import { stageSteer } from "./attachments.js";
import { changesNote } from "./changes-note.js";
import { egressEnv, reachableHosts, withEgress } from "./egress.js";
import { warnOfEviction } from "./eviction.js";
import { syncNote } from "./git/note.js";
import { withGit } from "./git-route.js";
import { harnessRequest } from "./harness-request.js";
import { repositoryAccess } from "./repository-access.js";
import { endOpenCalls, resumeNote } from "./resume.js";
import type { KeyedAccess, SandboxTurn } from "./sandboxed-agent.js";
import type { SavingTurn } from "./savepoints.js";
import { withServiceTools } from "./service-tools.js";
import { SteerFeed } from "./steer-feed.js";
import { ToolApprovals } from "./tool-approvals.js";

const INTERRUPT_MS = 1500;

const digestOf = (call: RequestedCall): string => hash("sha256", JSON.stringify(call));

/** Has the harness in the computer answer the run's message, or go on from its savepoint. */
export async function runHarness(
  turn: SavingTurn,
  access: KeyedAccess,
  attachments: string[] | undefined,
): Promise<TurnEnd> {
  const { attempt, savepoints } = turn;
  const end = await attempt.step("harness", () =>
    withRelay(turn, access, (given, emit) => ask(turn, given, attachments, emit)),
  );
  await savepoints.end();
  warnOfEviction(attempt, end.eviction);
  return end;
}

/** A tool at the provider can be a remote MCP server, through which a plan could change things. */
function reachOf({ attempt, agent }: Pick<SandboxTurn, "attempt" | "agent">): RelayTurn["allow"] {
  return attempt.isPlanning ? { providerTools: false, storedObjects: false } : agent.relay;
}

/** A plan reaches no host, and Codex would not start without a remote MCP server that it had been given. */
function settingsInReach({ attempt, agent }: SandboxTurn): HarnessSettings {
  const { settings } = agent.harness;
  if (!attempt.isPlanning || agent.provider.hasNetwork || !settings.mcpServers) return settings;
  const local = Object.entries(settings.mcpServers).filter(([, server]) => !("url" in server));
  return { ...settings, mcpServers: Object.fromEntries(local) };
}

/** Gives `work` a placeholder for the key, unless the agent's credentials are direct. */
function withRelay(
  { attempt, agent, computer, savepoints }: SavingTurn,
  access: KeyedAccess,
  work: (access: ModelAccess, emit: EmitTurnEvent) => Promise<TurnEnd>,
): Promise<TurnEnd> {
  const { report, memory } = attempt;
  if (agent.credentials === "direct") return work(access, report.emit);
  const limits = [agent.maxTokens, attempt.claim.request.choices?.maxTokens].filter((limit) => limit !== undefined);
  const maxTokens = Math.min(...limits);
  const spent = report.usage.inputTokens + report.usage.outputTokens;
  const relayed: RelayTurn = {
    api: HARNESSES[agent.harness.settings.kind].api,
    secret: access.secret,
    baseUrl: access.baseUrl,
    allow: reachOf({ attempt, agent }),
    watcher: savepoints,
    budget: limits.length === 0 ? undefined : { maxTokens, spent, onExceeded: (error) => attempt.abort(error) },
    outagePolicy: agent.outagePolicy && {
      ...agent.outagePolicy,
      hasUsedTokens: spent > 0,
      fallsBack: "fallbackModel" in agent.harness.settings,
      onRetry: (notice) => report.announce({ type: "ModelRetrying", ...notice }),
      onGiveUp: (error) => attempt.abort(error),
    },
    onUsage: (usage) => report.addUsage(usage),
    holdMemory: (bytes, signal) => memory.hold(bytes, signal),
  };
  // Behind the relay, the tokens are the ones that it counted, whatever the guest says.
  const withoutUsage: EmitTurnEvent = async (event) => (event.type === "usage" ? undefined : report.emit(event));
  return computer.gateway.relay.during(relayed, (placeholder) => work(placeholder, withoutUsage));
}

/** Has an interrupt stop the harness in its own way, which keeps the computer and tells the conversation why. */
async function interruptibly({ attempt, computer }: SandboxTurn, work: () => Promise<TurnEnd>): Promise<TurnEnd> {
  let deadline: NodeJS.Timeout | undefined;
  attempt.onInterrupt = () => {
    // Its failure is the turn's too. A guest that does not stop has its processes killed, and its last savepoint committed.
    computer.guest.interrupt(attempt.signal).catch(() => {});
    deadline = setTimeout(() => attempt.abort(cancelled()), INTERRUPT_MS);
  };
  try {
    return await work();
  } finally {
    clearTimeout(deadline);
    // All that is left to do is to commit.
    attempt.onInterrupt = () => {};
  }
}

async function notesFor(turn: SavingTurn, approvals: ToolApprovals): Promise<string | undefined> {
  const { attempt, outside } = turn;
  const notes = [
    await syncNote(attempt),
    await changesNote(turn),
    resumeNote(attempt, outside.earlier, await approvals.unusedAnswer()),
  ];
  return notes.filter(Boolean).join("\n") || undefined;
}

async function ask(
  turn: SavingTurn,
  access: ModelAccess,
  attachments: string[] | undefined,
  emit: EmitTurnEvent,
): Promise<TurnEnd> {
  const { attempt, agent, computer, outside, savepoints } = turn;
  const harness = withServiceTools(turn);
  const nativeId = computer.checkpoint?.conversation?.nativeId;
  const { call, midTurn, lacksPrompt } = attempt.savepoint ?? {};
  // A harness that takes a call up can be told nothing, so if later calls got out it goes on by a note instead.
  const deferredCall = outside.earlier.every(({ id }) => id === call?.id) ? call : undefined;
  if (call && !deferredCall) await endOpenCalls(attempt.report);
  const approvals = new ToolApprovals(attempt, harness, turn);
  const feed = new SteerFeed(attempt, (steer) => stageSteer(turn, steer));
  const request: TurnRequest = {
    withoutFilePrograms: agent.credentials === "direct",
    ...harnessRequest(attempt, { ...harness, settings: settingsInReach(turn) }),
    ...{ access, attachments, nativeId, deferred: deferredCall },
    resumed: attempt.savepoint && !deferredCall && !lacksPrompt ? { answer: midTurn?.answer ?? "" } : undefined,
    note: deferredCall ? undefined : await notesFor(turn, approvals),
    providerTools: reachOf(turn).providerTools,
    allowedHosts: reachableHosts(turn),
    reachesRepository: repositoryAccess(turn) !== undefined,
    env: egressEnv(turn, "turn"),
    steers: await feed.waiting(),
    timeLeftMs: attempt.slot.timeLeftMs,
  };
  const toDefer = new Set<string>();
  const host: TurnHost = {
    callTool: (call) => approvals.callTool(call),
    steers: (asked) => feed.steers(asked),
    async decide(call) {
      const verdict = await approvals.decide(call);
      if (verdict.type === "defer") toDefer.add(digestOf(call));
      return verdict;
    },
  };
  const heard: EmitTurnEvent = (event) => {
    savepoints.noteEvent(event);
    return event.type === "steerRead" ? attempt.steering.markReadById(event.steerId) : emit(event);
  };
  const beforeEffect = (): Promise<void> => outside.beforeEffect();
  const end = await withEgress(turn, { phase: "turn", beforeConnect: beforeEffect }, () =>
    withGit(turn, { push: attempt.isPlanning ? "none" : "rule", phase: "turn", beforePush: beforeEffect }, () =>
      interruptibly(turn, () => computer.guest.turn(request, heard, attempt.signal, host)),
    ),
  ).finally(() => feed.end());
  const { deferred, interrupted } = end.result;
  if (deferred || interrupted) attempt.steering.settleOn(end.steerIds);
  if (interrupted && !attempt.isInterrupted) throw misbehaved("said that it was interrupted, which it was not");
  if (deferred && !toDefer.has(digestOf(deferred))) throw misbehaved("paused at a call that it was not told to");
  return end;
}
