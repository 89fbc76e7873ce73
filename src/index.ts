export { FileCheckpointStore, type FileCheckpointStoreOptions } from "./checkpoint/file-store.js";
export type { CheckpointStore } from "./checkpoint/store.js";
export type { ComponentOptions, ExternalAgentOptions, ResumeOptions, RunOptions } from "./components/agent-options.js";
export type { Component } from "./components/component.js";
export { ExternalAgent } from "./components/external-agent.js";
export type { FactoryContext } from "./components/factory/context.js";
export { AgentFactory, type FactoryOptions, TeamFactory, WorkflowFactory } from "./components/factory/factory.js";
export type { ByteStream } from "./components/files/byte-stream.js";
export type { Commit } from "./components/files/commit.js";
export type { FileStream } from "./components/files/file-stream.js";
export type { FileInfo, SearchResult } from "./components/files/file-view.js";
export type { ApprovalRule } from "./components/gatekeeper.js";
export { ClaudeAgent, type ClaudeAgentOptions } from "./components/harness/claude-agent.js";
export { CodexAgent, type CodexAgentOptions } from "./components/harness/codex-agent.js";
export type { Attachment } from "./components/inputs/attachments.js";
export type { OutputSchema } from "./components/inputs/output-schema.js";
export type { FileUpload } from "./components/inputs/upload.js";
export type { WorkspaceOption } from "./components/inputs/workspace-option.js";
export { Agent } from "./components/model/agent.js";
export type { LanguageModel, ModelOption } from "./components/model/language-model.js";
export type { AgentOptions } from "./components/model/options.js";
export type { ListRunsOptions, RunPage } from "./components/run-pages.js";
export type { AgentSession } from "./components/session.js";
export type { Servable } from "./components/source.js";
export type { Registry } from "./components/stored/registry.js";
export { Team, type TeamOptions } from "./components/team/team.js";
export type { Turn, TurnAnswer } from "./components/turn.js";
export { type Step, type StepContext, Workflow, type WorkflowOptions } from "./components/workflow/workflow.js";
export { PostgresDb, type PostgresDbOptions } from "./db/postgres-db.js";
export type { ChangedFile, OutputFile, SessionCheckpoint } from "./protocol/checkpoint/history.js";
export { type ErrorCode, type Failure, TurnholdError } from "./protocol/errors.js";
export type { GitIdentity } from "./protocol/git-identity.js";
export type { QueueOptions } from "./protocol/queue-settings.js";
export type {
  Approval,
  ComponentType,
  PendingApproval,
  Run,
  RunContext,
  RunEvent,
  RunMetadata,
  RunStatus,
  ToolCall,
} from "./protocol/run.js";
export type { StepInfo, StepResult, UnfinishedStep } from "./protocol/step.js";
export type { Tool, ToolContext, Toolkit } from "./protocol/tool.js";
export type { TurnEvent, Usage } from "./protocol/turn.js";
export type { Computer, ExecResult } from "./sandbox/computer.js";
export type { ComputerStatus } from "./sandbox/provider.js";
export type { ComputerName, Sandbox } from "./sandbox/sandbox.js";
export type { JwtOptions } from "./server/access/jwt-options.js";
export { AgentServer, type AgentServerOptions, type ListenOptions } from "./server/agent-server.js";
export type { Logger } from "./server/ops/logger.js";
export type { Identity } from "./server/options.js";
