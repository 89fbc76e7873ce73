import { z } from "zod";
import type { Answers } from "../core/questions.js";
import {
  type JsonSchema,
  type RequestedCall,
  requestedCallSchema,
  type ToolOutcome,
  type ToolSpec,
} from "../core/turn.js";
import type { SharedSettings } from "./settings.js";

/** How a harness reaches its model. Behind the relay, the secret is a placeholder and the URL is the guest's own. */
export interface ModelAccess {
  /** Absent only on the host, where the harness then uses the operator's environment or login. */
  secret?: { type: "apiKey" | "oauthToken"; value: string };
  /** As the provider's own SDK takes it: Anthropic's without `/v1`, OpenAI's with it. */
  baseUrl?: string;
}

export interface TurnRequest<Settings extends SharedSettings = SharedSettings> {
  settings: Settings;
  access: ModelAccess;
  prompt: string;
  /** The conversation to continue. Absent on a session's first turn. */
  nativeId?: string;
  outputSchema?: JsonSchema;
  /** Whether the harness may offer tools that run at the model's provider, such as web search. */
  providerTools: boolean;
  /** The absolute paths of the files that came with the prompt. Their bytes decide which the model is shown. */
  attachments?: string[];
  /** Offered to the model, and run by {@link TurnHost.callTool}. */
  hostTools?: ToolSpec[];
  /** Whether {@link TurnHost.decide} is asked before each tool call. */
  approvals?: boolean;
  /** The model may ask its user. Such a call is put to {@link TurnHost.decide}, with or without `approvals`. */
  questions?: boolean;
  /** The turn may read but not change. The instructions say so, and that its answer is to be a plan. */
  readOnly?: boolean;
  /** The user's messages that came before this attempt began. The first request to the model has them. */
  steers?: SteerInput[];
  /** Goes on with the turn that ended at this call. The prompt is not sent again. */
  deferred?: RequestedCall;
  /** Goes on from a savepoint, with `note` in place of the prompt. `answer` is what had been said by way of one. */
  resumed?: { answer: string };
  /** What the model has to know of an earlier attempt. */
  note?: string;
  /** The run streamed text in an earlier attempt, so the next message is set apart from that. */
  followsText?: boolean;
  /** In a computer with no network of its own: the hosts that it reaches through the proxy, which may be none. */
  allowedHosts?: readonly string[];
  /** Git reaches the workspace's own repository through the host, whatever `allowedHosts` has. */
  reachesRepository?: boolean;
  /** No hook, MCP server or other program that a file of the workspace or of HOME names may run. Approvals imply it. */
  withoutFilePrograms?: boolean;
  /** How long the turn may still take. It stops waiting for background commands in time to commit. */
  timeLeftMs?: number;
  /** In a computer: added to the harness's environment, where the computer's own does not have it. */
  env?: Record<string, string>;
  /** The run keeps this much of a tool's result, so a guest sends no more. */
  maxToolOutputBytes: number;
}

/** A message that the user sent during the turn. */
export interface SteerInput {
  /** A UUID. */
  steerId: string;
  message: string;
  /** The absolute paths of its files. */
  attachments: string[];
}

/** Asks for the user's messages but for the first `after`, which count those of the request. It waits for some. */
export interface SteersAsked {
  after: number;
  /** The model has answered all of those. It does not wait, and if there are no others, the turn gets no more. */
  closing: boolean;
}

export type Verdict =
  /** `note` is for the model to be told, word for word. `answers` go with a question. */
  | { type: "allow"; note?: string; answers?: Answers }
  | { type: "deny"; reason: string }
  /** Ends the turn before the call, so that another process can take it up. For a question, or a `durable` pause. */
  | { type: "defer" };

/** What a harness can ask of the process that runs the turn. Either answer may take hours; a rejection fails the turn. */
export interface TurnHost {
  decide(call: RequestedCall): Promise<Verdict>;
  callTool(call: RequestedCall): Promise<ToolOutcome>;
  /** Absent where nobody can steer. */
  steers?(asked: SteersAsked): Promise<SteerInput[]>;
}

export const turnResultSchema = z.object({
  /** The final answer. */
  content: z.string(),
  /** The structured answer, not yet validated. Absent when none was asked for, or none was given. */
  output: z.unknown().optional(),
  /** Becomes part of a file name, so it is kept plain. */
  nativeId: z.string().regex(/^[\w-]{8,128}$/),
  harnessVersion: z.string().max(64),
  model: z.string().max(256).optional(),
  /** The turn is not over: it stopped before this call, as it was told to. */
  deferred: requestedCallSchema.optional(),
  /** The turn was stopped, as it was told to. */
  interrupted: z.literal(true).optional(),
});

export type TurnResult = z.infer<typeof turnResultSchema>;

export type ConversationInfo = Pick<TurnResult, "nativeId" | "harnessVersion" | "model">;
