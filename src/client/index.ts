export { type ErrorCode, TurnholdError } from "../core/errors.js";
export { faultInAnswer, MAX_ANSWER_CHARACTERS } from "../core/questions.js";
export type { CallerInfo } from "../wire/discovery.js";
export type { WirePreview as Preview } from "../wire/previews.js";
export { withoutRetracted } from "../wire/retraction.js";
export type { WireService as Service } from "../wire/services.js";
export type { ChatMessage, ChatMetadata } from "../wire/ui-message.js";
export { isAnswered } from "./chat-answers.js";
export type { ChatTransport } from "./chat-transport.js";
export { TurnholdClient } from "./client.js";
export type { TurnholdClientOptions } from "./connection.js";
export type { ClientPrepareOptions as PrepareOptions, PrepareRequest } from "./environments.js";
export type { PreviewRequest } from "./previews.js";
export type {
  AgentRuns,
  ClientRetryOptions as RetryOptions,
  ClientRunRequest as RunRequest,
  Runs,
  UploadRequest,
} from "./runs.js";
export type { ClientLogOptions as LogOptions, ServiceRequest } from "./services.js";
export type { ExecRequest, PushRequest, SyncRequest, WireRunPage as RunPage } from "./sessions.js";
export type { SteerRequest } from "./steer.js";
export type { Terminal, TerminalEnd, TerminalNotice, TerminalOptions } from "./terminals.js";
export type {
  AcceptedRun,
  AgentInfo,
  CallOptions,
  ChangeList,
  Checkpoint,
  ComponentType,
  Directory,
  Environment,
  FileContent,
  FileEntry,
  FileList,
  FollowOptions,
  OfferedChoices,
  Page,
  Question,
  QueueStats,
  Run,
  RunChoices,
  RunEvent,
  RunRef,
  RunSummary,
  SearchResult,
  ServerInfo,
  Session,
  SessionDetail,
  Steer,
  SteerReceipt,
  SubmitOptions,
  TeamInfo,
  Timeline,
  Todo,
  WireApproval as Approval,
  WireJob as Job,
  WireQuestionAnswers as QuestionAnswers,
  WireToolCall as ToolCall,
  WorkflowInfo,
} from "./types.js";
export type { UploadFile, UploadFilesRequest } from "./uploads.js";
