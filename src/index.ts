export type { ComponentOptions, ExternalAgentOptions, ResumeOptions, RunOptions } from "./agents/agent-options.js";
export type { Component } from "./agents/component.js";
export type { PrepareOptions } from "./agents/environments.js";
export { ExternalAgent } from "./agents/external-agent.js";
export type { ByteStream } from "./agents/files/byte-stream.js";
export type { Commit } from "./agents/files/commit.js";
export type { FileStream } from "./agents/files/file-stream.js";
export type { FileInfo, SearchResult } from "./agents/files/file-view.js";
export { ClaudeAgent, type ClaudeAgentOptions } from "./agents/harness/claude-agent.js";
export { CodexAgent, type CodexAgentOptions } from "./agents/harness/codex-agent.js";
export type { Attachment } from "./agents/inputs/attachments.js";
export type { FileUpload } from "./agents/inputs/upload.js";
export type { WorkspaceOption } from "./agents/inputs/workspace-option.js";
export { Agent } from "./agents/model/agent.js";
export type { LanguageModel, ModelOption } from "./agents/model/language-model.js";
export type { AgentOptions } from "./agents/model/options.js";
export { PostgresDb, type PostgresDbOptions } from "./agents/postgres-db.js";
export type { RetryOptions } from "./agents/retry.js";
export type { ListRunsOptions, RunPage } from "./agents/run-pages.js";
export type { SessionServices } from "./agents/services.js";
export type { AgentSession } from "./agents/session.js";
export type { SteerOptions } from "./agents/steer.js";
export { FileCheckpointStore, type FileCheckpointStoreOptions } from "./checkpoint/file-store.js";
export { CheckpointStore } from "./checkpoint/store.js";
export type { FactoryContext } from "./compose/factory/context.js";
export { AgentFactory, type FactoryOptions, TeamFactory, WorkflowFactory } from "./compose/factory/factory.js";
export type { Servable } from "./compose/source.js";
export type { Registry } from "./compose/stored/registry.js";
export { Team, type TeamOptions } from "./compose/team/team.js";
export type { Step, StepContext } from "./compose/workflow/steps.js";
export { Workflow, type WorkflowOptions } from "./compose/workflow/workflow.js";
export type { Effort, OfferedChoices, RunChoices } from "./core/choices.js";
export type { PreparedEnvironment } from "./core/environment.js";
export { type ErrorCode, type Failure, TransientError, TurnholdError } from "./core/errors.js";
export type { CommandResult } from "./core/exec.js";
export type { PushResult, SyncResult } from "./core/git.js";
export type { GitIdentity } from "./core/git-identity.js";
export type { ChangedFile, OutputFile, SessionCheckpoint } from "./core/history.js";
export type { PeerOptions } from "./core/peer-settings.js";
export type { Preview } from "./core/preview.js";
export type { Question, QuestionAnswers } from "./core/questions.js";
export type { QueueOptions } from "./core/queue-settings.js";
export type {
  Approval,
  ComponentType,
  Draft,
  PendingApproval,
  Run,
  RunContext,
  RunEvent,
  RunMetadata,
  RunStatus,
  Steer,
  SteerReceipt,
  StopReason,
  ToolCall,
} from "./core/run.js";
export type { SecretRule } from "./core/secret-rule.js";
export type { ServiceDefinition, ServiceStatus } from "./core/service.js";
export type { StepInfo, StepResult, UnfinishedStep } from "./core/step.js";
export type { Tool, ToolContext, Toolkit } from "./core/tool.js";
export type { Todo, TurnEvent, Usage } from "./core/turn.js";
export type { Computer, ExecResult } from "./sandbox/computer.js";
export { type ComputerLayout, computerLayout } from "./sandbox/computer-layout.js";
export type { SandboxOptions } from "./sandbox/limits.js";
export {
  type ComputerIdentity,
  type ComputerStatus,
  computerIdOf,
  type GuestLink,
  type SandboxProvider,
} from "./sandbox/provider.js";
export { type ComputerName, Sandbox } from "./sandbox/sandbox.js";
export type { JwtOptions } from "./server/access/jwt-options.js";
export { AgentServer, type AgentServerOptions, type ListenOptions } from "./server/agent-server.js";
export type { Identity, Logger } from "./server/options.js";
export type { ApprovalRule } from "./turn/approval-rule.js";
export type { Turn, TurnAnswer } from "./turn/external-turn.js";
export type { OutputSchema } from "./turn/output-check.js";
