export { type ErrorCode, TurnholdError } from "../protocol/errors.js";
export { withoutRetracted } from "../protocol/retraction.js";
export type { ChatMessage, ChatMetadata } from "../protocol/ui-message.js";
export type { CallerInfo } from "../protocol/wire/discovery.js";
export type { ChatTransport } from "./chat-transport.js";
export { TurnholdClient } from "./client.js";
export type { TurnholdClientOptions } from "./connection.js";
export type { AgentRuns, FollowOptions, RunRequest, Runs, UploadRequest } from "./runs.js";
export type { RunPage } from "./sessions.js";
export type {
  AcceptedRun,
  AgentInfo,
  Approval,
  CallOptions,
  ChangeList,
  Checkpoint,
  ComponentType,
  Directory,
  FileContent,
  FileEntry,
  FileList,
  Page,
  QueueStats,
  Run,
  RunEvent,
  RunRef,
  RunSummary,
  SearchResult,
  ServerInfo,
  Session,
  SessionDetail,
  SubmitOptions,
  TeamInfo,
  Ticket,
  Timeline,
  ToolCall,
  WorkflowInfo,
} from "./types.js";
export type { UploadFile, UploadFilesRequest } from "./uploads.js";
