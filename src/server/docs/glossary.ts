/** What a field means wherever it appears. A field that means something else in one place is described there. */
const MEANINGS: Record<string, string> = {
  // Ids and names
  agent_id: "The agent's id, as GET /agents lists it",
  team_id: "The team's id, as GET /teams lists it",
  workflow_id: "The workflow's id, as GET /workflows lists it",
  agent_name: "The agent's name",
  team_name: "The team's name",
  workflow_name: "The workflow's name",
  component_id: "The id of the agent, team or workflow",
  component_type: "Whether it is an agent, a team or a workflow",
  session_id: "The session's id",
  chat_id: "useChat's id, which is the session's",
  run_id: "The run's id, from the answer that started it",
  job_id: "The job's id, which is its run's",
  parent_run_id: "The team's or workflow's run that this one works for",
  user_id: "The user whose it is",
  checkpoint_id: "The checkpoint's id",
  environment_id: "The prepared environment's id",
  preview_id: "The preview's id, from the answer that made it",
  db_id: "The database's id, as GET /config lists it",
  os_id: "The server's id",
  id: "Its id",
  name: "Its name",
  description: "What it is for",
  type: "Which kind it is",
  kind: "What made it, such as a turn or an upload",
  status: "Where it stands",
  created_at: "When it was made",
  updated_at: "When it last changed",
  metadata: "A JSON object of further facts",

  // Runs
  message: "The text of the message",
  stream: "Whether to answer with the run's events, as server-sent events",
  background: "Whether to answer at once with the run's ids, and not wait for its end",
  input: "What was sent",
  input_content: "The user's message",
  run_input: "The user's message",
  attachments: "The files that came with the message",
  ref: "A branch, a tag or a commit. Default: the repository's default branch",
  content: "Its text",
  content_type: "str for text, and otherwise the kind of structured answer",
  run_response_format: "Whether the answer is text or JSON",
  model: "The model that answers",
  model_provider: "Who provides that model",
  provider: "Who provides the model",
  queue_attempt: "How many attempts the run has had",
  cancellation_stage: "What the run was doing when it was cancelled",
  draft: "What a failed or cancelled turn had done, for as long as it is kept",
  error: "What went wrong, in words",
  error_type: "What went wrong, as a code for programs",
  msg: "What is wrong with the field",
  reason: "Why, in words",
  metrics: "Its tokens and time",
  input_tokens: "Tokens sent to the model",
  output_tokens: "Tokens that the model wrote",
  total_tokens: "Input and output tokens together",
  cache_read_tokens: "The input tokens that were read from the model's cache",
  cache_write_tokens: "The input tokens that were written to the model's cache",
  changed_file_count: "How many files the run changed",
  url: "A signed link to the file, which needs no credentials",
  messages: "The conversation, oldest first",
  role: "Who it is from",
  parts: "The message's text, files and tool calls",
  from_history: "Always false; for AgentOS's clients",
  stop_after_tool_call: "Always false; for AgentOS's clients",
  workflow_agent: "Always false; for AgentOS's clients",
  trigger: "What useChat asks for",
  messageId: "The message that useChat's request is about",

  // Tools and approvals
  tool: "The tool call",
  tools: "Its tool calls",
  tool_calls: "The tool calls that the message makes",
  tool_call_id: "The tool call's id",
  tool_name: "The tool's name",
  tool_args: "The call's arguments",
  tool_call_error: "Whether the call failed",
  tool_execution: "The tool call that waits for an answer",
  function: "The tool's name and arguments",
  arguments: "The call's arguments, as JSON text",
  result: "What the tool gave back",
  approvals: "The answers that were given",
  requires_confirmation: "Whether it waits for a person's approval",
  confirmation_message: "What the person is asked",
  confirmed: "True if it was approved, and false if it was denied",
  confirmation_note: "What the person wrote with their answer",
  member_run_id: "The member's run that made the call",
  parent_call_id: "On what a subagent does: the call that started the subagent",
  todos: "The agent's whole to-do list",
  steer_id: "The steering message's id",

  // Questions
  question: "What is asked",
  header: "A word or two to show above the question",
  options: "The answers to choose from",
  selected: "Always false; for AgentOS's clients",
  answers: "By each question's id: the labels that were chosen, or the user's own words",
  user_input_schema: "The questions as AgentOS's fields, which are answered by setting each value",
  value: "The answer",
  user_feedback_schema: "The questions as AgentOS's choices, which are answered by setting each selected_options",
  selected_options: "The labels that were chosen",

  // Steps
  workflow_run_id: "The workflow's run that this belongs to",
  step_id: "The step's id within its run",
  parent_step_id: "The step that this one lies within",
  step_name: "The step's name",
  step_index: "The step's place, counted from 0",
  step_type: "The kind of step",
  step_response: "The step's result",
  step_results: "The results of the steps that have finished",
  step_run_id: "The run that did the step's work",
  success: "Whether the step succeeded",
  executor_id: "The agent, team or workflow that does the step",
  executor_type: "The kind of thing that does the step",
  executor_run_id: "The step's own run",
  executor_session_id: "The step's own session",
  executor_requirements: "The calls of the step's own run that wait for an answer",

  // Streams
  event: "The event's name",
  current_event_count: "How many events the run has so far",
  missed_events: "How many stored events follow before the new ones",
  total_buffered: "How many events the run has",
  last_event_index_requested: "The index that was asked for, or -1",

  // Sessions
  session_type: "Whether it is an agent's, a team's or a workflow's",
  session_state: "A JSON object of your own, which is only stored",
  session_summary: "The summary that was stored with the session",
  session_ids: "The sessions' ids",
  session_types: "The type of each, in the same order",
  session_data: "Facts about the session's computer",
  agent_session_id: "The same as session_id; for AgentOS's clients",
  agent_data: "The session's agent",
  team_data: "The session's team",
  workflow_data: "The session's workflow",
  sandbox: "What is kept of the session's computer",
  run_count: "How many runs the session has",
  forked_from: "The session and the point that this one was forked from",
  rewound: "Whether the session has since been rewound past it",

  // Pages
  data: "The rows of this page",
  entries: "The rows of this page",
  meta: "Which page this is, and how many there are",
  page: "The page's number, from 1",
  limit: "The most rows in a page",
  sort_by: "What to sort by",
  sort_order: "Whether the least or the greatest comes first",
  total_pages: "How many pages there are",
  total_count: "How many rows there are in all",
  search_time_ms: "How long the query took, in milliseconds",

  // Files
  path: "The path from the workspace's root",
  directory: "The folder's path from the workspace's root",
  media_type: "The file's media type",
  size_bytes: "Its size in bytes",
  file_count: "How many files, folders and links the workspace has",
  entry_count: "How many files, folders and links it has",
  total_bytes: "The workspace's size in bytes",
  bytes_limit: "The most bytes that the workspace may have",
  binary: "Whether the file is not text",
  truncated: "Whether there is more than is given here",
  next_offset: "The offset of the next part",
  snippet: "The text around the first match",
  line: "The line of the first match, from 1",
  match_count: "How many matches the file has",
  include_ignored: "Whether to take in what git ignores",
  include_uploads: "Whether to take in the attachments under .uploads",
  strip_components: "How many leading folders to drop from an archive's paths",
  expires: "When the link ends, in seconds since 1970",
  signature: "The link's signature",
  file: "The file's name",

  // Stored components
  config: "What the component is made of",
  version: "The version",
  current_version: "The published version that runs use by default",
  latest_version: "The highest version",
  stage: "A draft can be changed, and a published version cannot",
  label: "A name for the version",
  notes: "Notes on the version",
  links: "Accepted for AgentOS's clients",
  guard: "The versions that you last saw. If they have changed, the request is refused",
  include_deleted: "Whether to list deleted components too",

  // The queue
  job_type: "Always run",
  payload: "What was submitted",
  kwargs: "The run's options",
  session_seq: "The run's place in its session, from 1",
  attempt: "How many attempts it has had",
  max_attempts: "How many attempts it may have",
  idempotency_key: "The Idempotency-Key that it was submitted with",
  locked_by: "The replica that is running it",
  oldest_queued_age_seconds: "How long the oldest waiting run has waited",
  durable: "Always true: runs are stored before they are accepted",
  queue_per_session: "Whether a session's runs wait for each other",

  // The server
  agents: "The agents that the caller may see",
  teams: "The teams that the caller may see",
  workflows: "The workflows that the caller may see",
  agent_count: "How many agents are served",
  team_count: "How many teams are served",
  workflow_count: "How many workflows are served",
  auth_mode: "How callers are authenticated",
  framework: "What runs it",
  choices: "What a caller may choose for a run. Anything else is refused",
  steerable: "Whether its runs read a message while they work",
  sandboxed: "Whether its sessions have a computer and a workspace",
  mode: "How the team's leader works with its members",
  factory_input_schema: "The JSON Schema of a factory's input",
  docs: "The path of this documentation",
  instantiated_at: "When this replica started",
  databases: "The ids of the server's databases",
  os_database: "The id of the database that holds the queue",
  interfaces: "Always empty; for AgentOS's clients",
  mcp: "The server offers no MCP endpoint; for AgentOS's clients",
  enabled: "Whether it is turned on",
  session: "Where sessions are kept",
  sessions: "Where its sessions are kept",
  session_table: "The table that holds its sessions",
  dbs: "The databases that hold sessions",
  tables: "The tables that hold sessions",
  domain_config: "How to show the database",
  display_name: "The name to show",
};

function meaningOf(name: string): string | undefined {
  if (/^\w+:\w+$/.test(name)) return `Where the caller has the scope ${name}`;
  return Object.hasOwn(MEANINGS, name) ? MEANINGS[name] : undefined;
}

interface Described {
  description?: string | undefined;
  allOf?: Described[];
}

interface Part extends Described {
  in?: string;
  name?: string;
  properties?: Record<string, Described>;
  schema?: Described;
}

const isDescribed = (field: Described = {}): boolean => [field, ...(field.allOf ?? [])].some((it) => it.description);

/** Gives each field and parameter of an OpenAPI document that has no description the usual meaning of its name. */
export function describeFields(value: unknown): void {
  if (typeof value !== "object" || value === null) return;
  const part: Part = value;
  if (typeof part.in === "string" && typeof part.name === "string")
    part.description ??= part.schema?.description ?? meaningOf(part.name);
  for (const [name, field] of Object.entries(part.properties ?? {}))
    if (!isDescribed(field)) field.description = meaningOf(name);
  for (const [key, inner] of Object.entries(value)) if (key !== "example") describeFields(inner);
}
