// What agno's AgentOSClient needs of an answer: each schema fails where that client would raise.
import { z } from "zod";

const dict = z.record(z.string(), z.unknown());
const text = z.string().nullish();
const list = (item) => z.array(item).nullish();

const names = (stem, endings) => endings.split(" ").map((ending) => stem + ending);
const TURN = [
  ...names("Run", "Started Content Paused Continued Completed Error Cancelled"),
  ...names("ToolCall", "Started Completed"),
  ...names("Compression", "Started Completed"),
  "ReasoningContentDelta",
];
const AGENT_EVENTS = [...TURN, "CustomEvent"];
const TEAM_EVENTS = [...AGENT_EVENTS, ...TURN.map((name) => `Team${name}`)];
const WORKFLOW_EVENTS = [
  ...TEAM_EVENTS,
  ...names("Workflow", "Started Paused Completed Error Cancelled"),
  ...names("Step", "Started Paused Continued Completed Error"),
  ...["StepsExecution", "ParallelExecution", "ConditionExecution", "LoopExecution", "LoopIteration"].flatMap((stem) =>
    names(stem, "Started Completed"),
  ),
];

const workflowMetrics = z.looseObject({
  steps: z.record(
    z.string(),
    z.looseObject({
      step_name: z.string(),
      executor_type: z.string(),
      executor_name: z.string(),
      metrics: dict.nullish(),
    }),
  ),
});

/** It indexes a field by each of these keys, so even a null has to be there. */
const inputField = z.object({
  name: z.string(),
  field_type: z.enum(["str", "int", "float", "bool", "list", "dict"]),
  description: z.string().nullable(),
  value: z.json(),
});
const feedbackQuestion = z.object({
  question: z.string(),
  header: text,
  options: list(z.object({ label: z.string(), description: text, selected: z.boolean().optional() })),
  multi_select: z.boolean().optional(),
  selected_options: list(z.string()),
});
const userInput = { user_input_schema: list(inputField), user_feedback_schema: list(feedbackQuestion) };
const tool = z.looseObject(userInput);
const requirement = z.looseObject({ tool_execution: tool, ...userInput });
const calls = { tools: list(tool), requirements: list(requirement) };

/** A tool as the client sends it back, which is without the fields that its class does not have. */
export const sentBack = ({ questions, answers, plan, parent_call_id, ...known }) => known;

const eventOf = (known) =>
  z
    .looseObject({ event: z.enum(known), ...calls })
    .refine(
      ({ event, metrics }) => event !== "WorkflowCompleted" || workflowMetrics.safeParse(metrics).success,
      "metrics.steps",
    );

export const EVENT = { agent: eventOf(AGENT_EVENTS), team: eventOf(TEAM_EVENTS), workflow: eventOf(WORKFLOW_EVENTS) };

const turn = {
  ...calls,
  messages: list(z.looseObject({ role: z.string(), content: text })),
  input: z.looseObject({ input_content: z.unknown() }).nullish(),
};

/** The client picks a child's class by the ids that it has. Among members, whatever is no agent is a team. */
const childOf = (kinds) =>
  dict.superRefine((run, context) => {
    const kind = kinds.find((it) => `${it}_id` in run) ?? kinds.at(-1);
    for (const issue of RUN[kind].safeParse(run).error?.issues ?? []) context.addIssue(issue);
  });

export const RUN = {
  agent: z.looseObject({ ...turn, events: list(EVENT.team) }),
  team: z.looseObject({ ...turn, events: list(EVENT.team), member_responses: list(childOf(["agent", "team"])) }),
  workflow: z.looseObject({
    metrics: workflowMetrics,
    events: list(EVENT.workflow),
    step_results: list(dict),
    step_requirements: list(z.looseObject({ step_id: z.string(), executor_requirements: list(requirement) })),
    step_executor_runs: list(childOf(["team", "agent", "workflow"])),
  }),
};

export const LISTED_RUN = z.looseObject({
  run_id: z.string(),
  run_input: text,
  content: z.union([z.string(), dict]).nullish(),
  metrics: dict.nullish(),
  messages: list(dict),
  tools: list(dict),
  created_at: z.iso.datetime(),
});

export const SESSION = z.looseObject({
  session_id: z.string(),
  agent_session_id: z.string(),
  session_name: z.string(),
  session_state: dict.nullish(),
  metrics: dict.nullish(),
  chat_history: list(dict),
  created_at: z.iso.datetime(),
});

export const COMPONENT = z.looseObject({
  id: z.string(),
  model: z.looseObject({ name: text, model: text, provider: text }).nullish(),
  metadata: dict.nullish(),
  sessions: dict.nullish(),
  steps: list(dict),
  get members() {
    return list(COMPONENT);
  },
});
