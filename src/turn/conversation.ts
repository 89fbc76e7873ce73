import { hash } from "node:crypto";
import type { SessionComputer } from "../computers/session-computer.js";
import { proxyEnvironment } from "../core/egress.js";
import { TurnholdError } from "../core/errors.js";
import type { EmitTurnEvent, RequestedCall } from "../core/turn.js";
import type { RelayTurn } from "../gateway/relay.js";
import type { TurnEnd } from "../guest/protocol/messages.js";
import { misbehaved } from "../guest/protocol/mux/frames.js";
import type { HarnessSettings } from "../harness/settings.js";
import type { ModelAccess, TurnHost, TurnRequest } from "../harness/turn.js";
import type { Attempt } from "../queue/attempt.js";
import type { Provider } from "../sandbox/provider.js";
import { withEgress } from "./egress.js";

export interface ConversationOptions {
  provider: Provider;
  settings: HarnessSettings;
  credentials: "relay" | "direct";
  relay: RelayTurn["allow"];
  maxTokens: number | undefined;
  maxToolOutputBytes: number;
}

export interface Prompt {
  request: Pick<TurnRequest, "prompt" | "outputSchema" | "hostTools" | "approvals" | "attachments" | "deferred">;
  access: ModelAccess & Required<Pick<ModelAccess, "secret">>;
  host: TurnHost;
}

const digestOf = (call: RequestedCall): string => hash("sha256", JSON.stringify(call));

/** Has the harness in the seat's computer answer one prompt. */
export async function converse(
  attempt: Attempt,
  seat: SessionComputer,
  prompt: Prompt,
  { provider, settings, credentials, relay: allow, maxTokens, maxToolOutputBytes }: ConversationOptions,
): Promise<TurnEnd> {
  const nativeId = seat.checkpoint?.conversation?.nativeId;
  const env = provider.egress && proxyEnvironment(seat.gatewayPort);
  const toDefer = new Set<string>();
  const host: TurnHost = {
    callTool: (call) => prompt.host.callTool(call),
    async decide(call) {
      const verdict = await prompt.host.decide(call);
      if (verdict.type === "defer") toDefer.add(digestOf(call));
      return verdict;
    },
  };
  const turn = (access: ModelAccess, emit: EmitTurnEvent): Promise<TurnEnd> => {
    const request: TurnRequest = {
      ...prompt.request,
      settings,
      access,
      nativeId,
      providerTools: allow.providerTools,
      allowedHosts: provider.hasNetwork ? undefined : (provider.egress ?? []),
      withoutFilePrograms: credentials === "direct",
      followsText: attempt.report.progress.text !== "",
      timeLeftMs: attempt.slot.timeLeftMs,
    };
    return withEgress(attempt, seat, provider.egress, () =>
      seat.computer.guest.turn({ request, env, maxToolOutputBytes }, emit, attempt.signal, host),
    );
  };
  const spent = attempt.usage.inputTokens + attempt.usage.outputTokens;
  const relayed: RelayTurn = {
    harness: settings.kind,
    secret: prompt.access.secret,
    baseUrl: prompt.access.baseUrl,
    allow,
    budget: maxTokens === undefined ? undefined : { maxTokens, spent, onExceeded: (error) => attempt.abort(error) },
    onUsage: (usage) => attempt.addUsage(usage),
    holdMemory: attempt.holdMemory,
  };
  // Behind the relay, the tokens are the ones that it counted, whatever the guest says.
  const withoutUsage: EmitTurnEvent = async (event) => (event.type === "usage" ? undefined : attempt.emit(event));

  const end = await (credentials === "direct"
    ? turn(prompt.access, attempt.emit)
    : seat.gateway.relay.during(relayed, (access) => turn(access, withoutUsage)));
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
