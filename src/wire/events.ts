import type { ChildEvent, RunEvent } from "../core/run.js";
import type { StepInfo } from "../core/step.js";
import type { WireEvent } from "./event-schemas.js";
import { wireExec } from "./exec.js";
import { epochSeconds } from "./fields.js";
import {
  wireApproval,
  wireMetadata,
  wireMetrics,
  wireOwner,
  wireRequirements,
  wireRunFiles,
  wireTool,
} from "./run-parts.js";
import { wireSteer } from "./steers.js";
import { stepTypeOf, wirePause, wireStep, wireStepResult, wireStepResults } from "./steps.js";
import { wireWorkflowMetrics } from "./workflow-metrics.js";

export interface EventAuthor {
  name: string;
  model?: string;
  modelProvider?: string;
}

type OwnEvent = Exclude<RunEvent, ChildEvent>;

const WORKFLOW_NAMES: Partial<Record<OwnEvent["type"], WireEvent["event"]>> = {
  RunStarted: "WorkflowStarted",
  RunPaused: "WorkflowPaused",
  RunContinued: "StepContinued",
  RunCompleted: "WorkflowCompleted",
  RunError: "WorkflowError",
  RunCancelled: "WorkflowCancelled",
};

function stepEventStem({ kind }: StepInfo): string {
  const type = stepTypeOf(kind);
  return kind === "iteration" ? "LoopIteration" : type === "Step" ? type : `${type}Execution`;
}

const CUSTOM_EVENTS: OwnEvent["type"][] = [
  "RunRetried",
  "RunResumed",
  "ModelRetrying",
  "RunContentRetracted",
  "EgressRefused",
  "PushRefused",
  "WorkspaceProgress",
  "RunSteered",
  "TodosUpdated",
  "ToolCallOutput",
  "ExecOutput",
  "SubagentContent",
  "UsageUpdated",
];

function nameOf(event: OwnEvent): string {
  const { type, componentType } = event;
  // AgentOS has no such events, and its Python client logs an exception for any name that it does not know.
  if (CUSTOM_EVENTS.includes(type)) return "CustomEvent";
  if (type === "StepStarted") return `${stepEventStem(event.step)}Started`;
  if (type === "StepCompleted") return `${stepEventStem(event.step)}Completed`;
  if (componentType === "workflow") return WORKFLOW_NAMES[type] ?? type;
  const name = type.replace("Compaction", "Compression");
  return componentType === "team" ? `Team${name}` : name;
}

function answerOf({ content, output }: { content: string; output?: unknown }): object {
  return output === undefined ? { content, content_type: "str" } : { content: output, content_type: "dict" };
}

function fieldsOf(event: OwnEvent, author: EventAuthor): object {
  const isWorkflow = event.componentType === "workflow";
  switch (event.type) {
    case "RunStarted":
      return isWorkflow ? {} : { model: author.model ?? "", model_provider: author.modelProvider ?? "" };
    case "RunContent":
      return { content: event.content, content_type: "str", workflow_agent: false };
    case "RunContentRetracted":
      // Not as `content`, which some clients print whatever the event.
      return { name: event.type, length: event.length, text: event.text, reason: "The model's reply broke off." };
    case "ReasoningContentDelta":
      return { reasoning_content: event.content };
    case "SubagentContent":
      return { name: event.type, text: event.content };
    case "TodosUpdated":
      return { name: event.type, todos: event.todos };
    case "CompactionStarted":
    case "CompactionCompleted":
      return {};
    case "UsageUpdated":
      return { name: event.type, metrics: wireMetrics(event.usage) };
    case "RunSteered":
      return { name: event.type, steer: wireSteer(event.steer) };
    case "ToolCallOutput":
      return { name: event.type, tool_call_id: event.callId, output: event.output };
    case "ExecOutput":
      return { name: event.type, stream: event.stream, output: event.output };
    case "ToolCallStarted":
      return { tool: wireTool(event.tool, event.createdAt) };
    case "ToolCallCompleted":
      return { tool: wireTool(event.tool, event.createdAt, event.approval) };
    case "RunRetried":
      return { name: event.type, attempt: event.attempt, reason: event.error.message, error_type: event.error.code };
    case "RunResumed": {
      const { type: name, attempt, voidFrom: void_from, voidToolCalls: void_tool_calls, error } = event;
      const reason = error?.message ?? "The turn was handed over.";
      return { name, attempt, void_from, void_tool_calls, reason, error_type: error?.code };
    }
    case "ModelRetrying": {
      const { type: name, retry, delaySeconds: delay_seconds, error } = event;
      return { name, retry, delay_seconds, reason: error.message, error_type: error.code };
    }
    case "EgressRefused":
      return { name: event.type, host: event.host, port: event.port, reason: event.reason };
    case "PushRefused":
      return { name: event.type, url: event.url, ref: event.ref, reason: event.reason };
    case "WorkspaceProgress":
      return { name: event.type, stage: event.stage, message: event.message, fraction: event.fraction };
    case "RunPaused": {
      const requirements = wireRequirements(event.tools, event.createdAt);
      const tools = requirements.map(({ tool_execution }) => tool_execution);
      const steps = isWorkflow && wirePause(event.tools, event.createdAt);
      return { content: event.content, tools, requirements, ...steps };
    }
    case "RunContinued":
      return { approvals: event.approvals.map(wireApproval) };
    case "StepStarted":
      return wireStep(event.step);
    case "StepPaused":
      return { ...wireStep(event.step), requires_confirmation: true, confirmation_message: event.message };
    case "StepCompleted":
      return {
        ...wireStep(event.step),
        ...answerOf(event.step),
        condition_result: event.step.met,
        step_response: wireStepResult(event.step),
      };
    case "StepError":
      return { ...wireStep(event.step), error: event.error.message, error_type: event.error.code };
    case "RunCompleted":
      return {
        ...answerOf(event),
        metrics: isWorkflow ? wireWorkflowMetrics(event.usage, event.steps) : wireMetrics(event.usage),
        metadata: wireMetadata(event.metadata),
        stop_reason: event.stopReason,
        push: event.push,
        sync: event.sync,
        exec: wireExec(event.exec),
        ...(isWorkflow ? { step_results: wireStepResults(event.steps ?? []) } : wireRunFiles(event)),
      };
    case "RunError": {
      const { code, message } = event.error;
      return {
        content: message,
        ...(isWorkflow && { error: message }),
        error_type: code,
        metrics: wireMetrics(event.usage),
      };
    }
    case "RunCancelled":
      return {
        reason: `Run ${event.runId} was cancelled`,
        content: event.content,
        cancellation_stage: event.stage,
        metrics: wireMetrics(event.usage),
      };
  }
}

export function wireEvent(event: RunEvent, author: EventAuthor): WireEvent {
  if (event.type === "ChildEvent") {
    const { step, depth, parentRunId } = event;
    const within = step && { workflow_id: step.workflowId, workflow_run_id: step.workflowRunId, ...wireStep(step) };
    const own = wireEvent(event.event, { name: event.name });
    // A client such as agent-ui sends its next message to the session_id that it saw last.
    const sessions = { session_id: event.sessionId, child_session_id: own.session_id };
    return {
      ...within,
      ...own,
      ...sessions,
      event_index: event.index,
      nested_depth: depth,
      parent_run_id: parentRunId,
    };
  }
  // The name decides the fields, which the compiler cannot follow. The tests hold every frame against the schemas.
  return {
    event: nameOf(event),
    event_index: event.index,
    run_id: event.runId,
    session_id: event.sessionId,
    ...wireOwner(event, author.name),
    nested_depth: 0,
    created_at: epochSeconds(event.createdAt),
    ...("parentCallId" in event && { parent_call_id: event.parentCallId }),
    ...fieldsOf(event, author),
  } as WireEvent;
}

/** AgentOS's Python client cannot read a team's run that has a workflow's own event. The stream still has those. */
export function isShownInRun(event: RunEvent): boolean {
  return event.componentType !== "team" || event.type !== "ChildEvent" || event.event.componentType !== "workflow";
}
