import type { RelayTurn } from "../gateway/relay.js";
import { TurnholdError } from "../protocol/errors.js";
import type { TurnEnd } from "../protocol/guest-messages.js";
import type { HarnessSettings } from "../protocol/settings.js";
import type { EmitTurnEvent, JsonSchema, ModelAccess } from "../protocol/turn.js";
import type { Attempt } from "../runs/attempt.js";
import type { Seat } from "./seat.js";

export interface ConversationOptions {
  settings: HarnessSettings;
  credentials: "relay" | "direct";
  relay: RelayTurn["allow"];
  maxToolOutputBytes: number;
}

export interface Prompt {
  text: string;
  outputSchema: JsonSchema | undefined;
  access: ModelAccess & Required<Pick<ModelAccess, "secret">>;
}

/** Has the harness in the seat's computer answer one prompt. */
export async function converse(
  attempt: Attempt,
  seat: Seat,
  prompt: Prompt,
  { settings, credentials, relay: allow, maxToolOutputBytes }: ConversationOptions,
): Promise<TurnEnd> {
  const nativeId = seat.checkpoint?.conversation?.nativeId;
  const turn = (access: ModelAccess, emit: EmitTurnEvent): Promise<TurnEnd> => {
    const { text, outputSchema } = prompt;
    const request = { settings, access, prompt: text, nativeId, outputSchema, providerTools: allow.providerTools };
    return seat.computer.guest.turn({ request, maxToolOutputBytes }, emit, attempt.signal);
  };
  const relayed: RelayTurn = {
    harness: settings.kind,
    secret: prompt.access.secret,
    baseUrl: prompt.access.baseUrl,
    allow,
    onUsage: (usage) => attempt.addUsage(usage),
  };
  // Behind the relay, the tokens are the ones that it counted, whatever the guest says.
  const withoutUsage: EmitTurnEvent = async (event) => (event.type === "usage" ? undefined : attempt.emit(event));

  const end = await (credentials === "direct"
    ? turn(prompt.access, attempt.emit)
    : seat.relay.during(relayed, (access) => turn(access, withoutUsage)));
  if (nativeId && end.result.nativeId !== nativeId) {
    throw new TurnholdError(
      "native_state_missing",
      "The harness left the session's conversation for a new one, so the turn was rolled back. To start afresh, use a new session.",
    );
  }
  return end;
}
