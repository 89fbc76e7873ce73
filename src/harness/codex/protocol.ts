/** The part of `codex app-server`'s protocol that the adapter reads. `codex app-server generate-ts` prints all of it. */

export interface TokenCounts {
  inputTokens: number;
  cachedInputTokens: number;
  cacheWriteInputTokens?: number;
  outputTokens: number;
}

export interface TurnError {
  message: string;
  codexErrorInfo: string | Record<string, { httpStatusCode?: number | null }> | null;
  additionalDetails: string | null;
}

export interface AppServerTurn {
  id: string;
  status: "inProgress" | "completed" | "interrupted" | "failed";
  error: TurnError | null;
}

export type InputPart = { type: "text"; text: string } | { type: "localImage"; path: string; text?: undefined };

export type Item = { id: string; status?: string } & (
  | { type: "agentMessage"; text: string; phase: string | null }
  | {
      type: "commandExecution";
      processId: string | null;
      command: string;
      cwd: string;
      aggregatedOutput: string | null;
      exitCode: number | null;
    }
  | { type: "fileChange"; changes: { path: string; kind: { type: string }; diff: string }[] }
  | {
      type: "mcpToolCall";
      server: string;
      tool: string;
      arguments: unknown;
      result: { content: unknown[]; structuredContent: unknown } | null;
      error: { message: string } | null;
    }
  | { type: "dynamicToolCall"; tool: string; arguments: unknown; contentItems: unknown[] | null }
  | {
      type: "collabAgentToolCall";
      tool: string;
      prompt: string | null;
      receiverThreadIds: string[];
      agentsStates: unknown;
    }
  | { type: "subAgentActivity"; kind: string; agentPath: string; agentThreadId: string }
  | { type: "webSearch"; query: string; results: unknown[] | null }
  | { type: "imageView"; path: string }
  | { type: "imageGeneration"; revisedPrompt?: string | null; savedPath?: string }
  | { type: "userMessage"; content: InputPart[] }
  | { type: "reasoning"; summary: string[] }
  | { type: "plan" | "contextCompaction" }
);

interface InTurn {
  threadId: string;
  turnId: string;
}

interface Delta extends InTurn {
  itemId: string;
  delta: string;
}

export interface QuestionRequest extends InTurn {
  itemId: string;
  questions: { id: string; header: string; question: string; options: unknown[] | null }[];
}

export interface PlanStep {
  step: string;
  status: "pending" | "inProgress" | "completed";
}

export const QUESTION_REQUEST = "item/tool/requestUserInput";
export const OUTPUT_DELTA = "item/commandExecution/outputDelta";

export type Notification =
  | { method: "turn/started" | "turn/completed"; params: { threadId: string; turn: AppServerTurn } }
  | { method: "item/started" | "item/completed"; params: InTurn & { item: Item } }
  | { method: "item/agentMessage/delta" | typeof OUTPUT_DELTA; params: Delta }
  | {
      method: "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta";
      params: Delta & { summaryIndex?: number };
    }
  | { method: "turn/plan/updated"; params: InTurn & { plan: PlanStep[] } }
  // A request, which is read in its place among the notifications.
  | { method: typeof QUESTION_REQUEST; id: number | string; params: QuestionRequest }
  | { method: "thread/tokenUsage/updated"; params: InTurn & { tokenUsage: { total: TokenCounts; last: TokenCounts } } }
  | { method: "hook/completed"; params: InTurn & { run: { status: string; entries: { text: string }[] } } }
  | { method: "mcpServer/startupStatus/updated"; params: { threadId: string | null; name: string; status: string } }
  | { method: "configWarning"; params: { summary: string; details: string | null } }
  | { method: "warning"; params: { message: string } }
  | { method: "error"; params: InTurn & { error: TurnError; willRetry: boolean } };

export const READ_NOTIFICATIONS: ReadonlySet<string> = new Set<Notification["method"]>([
  "turn/started",
  "turn/completed",
  "item/started",
  "item/completed",
  "item/agentMessage/delta",
  "item/reasoning/summaryTextDelta",
  "item/reasoning/textDelta",
  OUTPUT_DELTA,
  "turn/plan/updated",
  "thread/tokenUsage/updated",
  "hook/completed",
  "mcpServer/startupStatus/updated",
  "configWarning",
  "warning",
  "error",
]);

/** Large or frequent, and never read. */
export const MUTED_NOTIFICATIONS = [
  "item/fileChange/outputDelta",
  "item/fileChange/patchUpdated",
  "turn/diff/updated",
  "hook/started",
];

interface OpenedThread {
  thread: { id: string; path: string | null };
  model: string;
}

export interface Hook {
  key: string;
  source: string;
  tool?: string;
  enabled: boolean;
  currentHash: string;
  trustStatus: string;
}

/** The result of each request. */
export interface AppServerResults {
  initialize: { userAgent: string };
  "account/login/start": unknown;
  "account/read": { account: unknown; requiresOpenaiAuth: boolean };
  "command/exec": { exitCode: number; stderr: string };
  "config/read": { config: { mcp_servers?: Record<string, { command?: string; env_vars?: unknown[] }> | null } };
  "thread/start": OpenedThread;
  "thread/resume": OpenedThread;
  "thread/inject_items": unknown;
  "thread/compact/start": unknown;
  "thread/backgroundTerminals/clean": unknown;
  "thread/increment_elicitation": unknown;
  "thread/decrement_elicitation": unknown;
  "hooks/list": { data: { hooks: Hook[] }[] };
  "mcpServerStatus/list": { data: { name: string; runtimeStatus: string | null; tools: Record<string, unknown> }[] };
  "turn/start": { turn: AppServerTurn };
  "turn/steer": unknown;
  "turn/interrupt": unknown;
}

/** The answers to Codex's requests that need a person. Any other request gets an error. */
export const REFUSALS: Record<string, unknown> = {
  "item/commandExecution/requestApproval": { decision: "decline" },
  "item/fileChange/requestApproval": { decision: "decline" },
  "item/permissions/requestApproval": { permissions: {}, scope: "turn" },
  [QUESTION_REQUEST]: { answers: {} },
  "mcpServer/elicitation/request": { action: "decline", content: null, _meta: null },
};

/** Of `thread/start` and `thread/resume`. `config` has keys of config.toml, dotted. */
export type ThreadParams = Record<string, unknown> & { config: Record<string, unknown> };
