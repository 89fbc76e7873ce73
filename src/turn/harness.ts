import { hash } from "node:crypto";
import type { Conversation } from "../checkpoint/checkpoint.js";
import { pausedOf } from "../computers/session-computer.js";
import { proxyEnvironment } from "../core/egress.js";
import { TurnholdError } from "../core/errors.js";
import type { EmitTurnEvent, RequestedCall } from "../core/turn.js";
import type { RelayTurn } from "../gateway/relay.js";
import type { TurnEnd } from "../guest/protocol/messages.js";
import { misbehaved } from "../guest/protocol/mux/frames.js";
import { HARNESSES } from "../harness/definitions.js";
import type { ModelAccess, TurnHost, TurnRequest, TurnResult } from "../harness/turn.js";
import type { Attempt } from "../queue/attempt.js";
import { withEgress } from "./egress.js";
import { warnOfEviction } from "./eviction.js";
import type { HarnessSetup, KeyedAccess, SandboxTurn } from "./sandboxed-agent.js";
import { ToolApprovals } from "./tool-approvals.js";

const digestOf = (call: RequestedCall): string => hash("sha256", JSON.stringify(call));

/** What the run and the agent ask of a harness, in a computer or on the host. */
export function harnessRequest(
  { claim, report }: Attempt,
  { settings, tools, requireApproval: rule }: HarnessSetup,
): Omit<TurnRequest, "access" | "providerTools"> {
  const hasRule = tools.mayNeedApproval || (Array.isArray(rule) ? rule.length > 0 : rule !== false);
  // The rule may have been dropped since the run paused. A denial must hold all the same.
  const approvals = hasRule || claim.answers !== null;
  const { input: prompt, outputSchema } = claim.request;
  const { maxToolOutputBytes } = report.policy;
  return { settings, prompt, outputSchema, hostTools: tools.specs, approvals, maxToolOutputBytes };
}

export function conversationOf({ agent }: SandboxTurn, { harnessVersion, nativeId }: TurnResult): Conversation {
  return { harness: agent.harness.settings.kind, harnessVersion, nativeId };
}

/** Has the harness in the computer answer the run's message, or go on from the call at which it paused. */
export async function runHarness(
  turn: SandboxTurn,
  access: KeyedAccess,
  attachments: string[] | undefined,
): Promise<TurnEnd> {
  const { attempt, agent } = turn;
  if (agent.relay.providerTools || agent.relay.storedObjects) await attempt.markTouchedOutside();
  const end = await attempt.step("harness", () =>
    withRelay(turn, access, (given, emit) => ask(turn, given, attachments, emit)),
  );
  warnOfEviction(attempt, end.eviction);
  return end;
}

/** Gives `work` a placeholder for the key, unless the agent's credentials are direct. */
function withRelay(
  { attempt, agent, computer }: SandboxTurn,
  access: KeyedAccess,
  work: (access: ModelAccess, emit: EmitTurnEvent) => Promise<TurnEnd>,
): Promise<TurnEnd> {
  const { report, memory } = attempt;
  const { credentials, maxTokens } = agent;
  if (credentials === "direct") return work(access, report.emit);
  const spent = report.usage.inputTokens + report.usage.outputTokens;
  const relayed: RelayTurn = {
    api: HARNESSES[agent.harness.settings.kind].api,
    secret: access.secret,
    baseUrl: access.baseUrl,
    allow: agent.relay,
    budget: maxTokens === undefined ? undefined : { maxTokens, spent, onExceeded: (error) => attempt.abort(error) },
    outagePolicy: agent.outagePolicy && {
      ...agent.outagePolicy,
      hasUsedTokens: spent > 0,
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

async function ask(
  turn: SandboxTurn,
  access: ModelAccess,
  attachments: string[] | undefined,
  emit: EmitTurnEvent,
): Promise<TurnEnd> {
  const { attempt, agent, computer } = turn;
  const { provider, harness } = agent;
  const nativeId = computer.checkpoint?.conversation?.nativeId;
  const request: TurnRequest = {
    ...harnessRequest(attempt, harness),
    ...{ access, attachments, nativeId, deferred: pausedOf(attempt)?.call },
    providerTools: agent.relay.providerTools,
    allowedHosts: provider.hasNetwork ? undefined : (provider.egress ?? []),
    env: provider.egress && proxyEnvironment(computer.gatewayPort),
    withoutFilePrograms: agent.credentials === "direct",
    followsText: attempt.report.progress.text !== "",
    timeLeftMs: attempt.slot.timeLeftMs,
  };
  const approvals = new ToolApprovals(attempt, harness, {
    defers: HARNESSES[harness.settings.kind].pause === "durable",
  });
  const toDefer = new Set<string>();
  const host: TurnHost = {
    callTool: (call) => approvals.callTool(call),
    async decide(call) {
      const verdict = await approvals.decide(call);
      if (verdict.type === "defer") toDefer.add(digestOf(call));
      return verdict;
    },
  };
  const end = await withEgress(turn, provider.egress, () => computer.guest.turn(request, emit, attempt.signal, host));
  const { deferred } = end.result;
  if (deferred && !toDefer.has(digestOf(deferred))) throw misbehaved("paused at a call that it was not told to");
  if (nativeId && end.result.nativeId !== nativeId) {
    throw new TurnholdError(
      "native_state_missing",
      "The harness left the session's conversation for a new one, so the turn was rolled back. To start afresh, use a new session.",
    );
  }
  return end;
}
