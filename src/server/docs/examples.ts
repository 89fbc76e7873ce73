import type { ComponentType } from "../../core/run.js";
import type { RouteSpec } from "../http/route.js";

/** The ids that the examples use for the server's agent, team and workflow. */
export type ExampleIds = Record<ComponentType, string>;

export interface Example {
  /** Those of the path, and those of the query that the request is to have. */
  parameters: Record<string, string>;
  body?: unknown;
}

const CONFIG = { model: "default", instructions: "Keep answers short." };
const RUN_ID = "00000000-0000-4000-8000-000000000000";

/** Each kind of component has a session of its own, which its first example makes and the later ones use. */
export function exampleOf({ operationId, path, query }: RouteSpec, ids: ExampleIds): Example {
  const type = /^\/(team|workflow)s\//.exec(path)?.[1];
  const session_id = type ? `example-${type}` : "example";
  const operation = type ? operationId.replace(type, "agent") : operationId;
  const inPath = {
    ...{ agent_id: ids.agent, team_id: ids.team, workflow_id: ids.workflow, component_id: "helper", version: "1" },
    ...{ session_id, chat_id: session_id, user_id: "example-user", run_id: RUN_ID, job_id: RUN_ID },
    environment_id: RUN_ID,
    name: "web",
    preview_id: RUN_ID,
  };
  const bodies: Record<string, unknown> = {
    create_agent_run: { message: "Say hello", session_id, stream: false },
    resume_agent_run: { last_event_index: 0 },
    continue_agent_run: { session_id, tools: [{ tool_call_id: "call_1", confirmed: true }], stream: false },
    steer_agent_run: { message: "Use pnpm" },
    retry_agent_run: { stream: false },
    upload_file: "Hello",
    create_session: { session_name: "An example" },
    update_session: { metadata: { ticket: "T-1" } },
    rename_session: { session_name: "An example" },
    delete_sessions: { session_ids: ["example-old"] },
    fork_session: { session_name: "Another way" },
    rewind_session: { to: "start" },
    exec_in_session: { command: "ls -l" },
    push_session: { branch: "bot/example", message: "Say hello" },
    set_service: { command: "python3 -m http.server 8000", port: 8000 },
    prepare_environment: { workspace: { repository: "https://example.com/app.git", setup: "npm ci" } },
    create_preview: { service: "web" },
    create_component: { component_type: "agent", name: "Helper", config: CONFIG, stage: "published" },
    update_component: { description: "Answers questions" },
    create_config: { config: CONFIG },
    update_config: { notes: "Shorter answers" },
    send_chat_message: {
      id: session_id,
      messages: [{ id: "message-1", role: "user", parts: [{ type: "text", text: "Say hello" }] }],
    },
  };
  const file = { path: "hello.txt" };
  const queries: Record<string, Record<string, string>> = {
    upload_file: file,
    read_file: file,
    download_file: file,
    search_files: { query: "Hello" },
  };
  const needsSession =
    query?.shape.session_id && (query.shape.namespace || !query.shape.session_id.safeParse(undefined).success);
  const named = Object.entries(inPath).filter(([name]) => path.includes(`{${name}}`));
  return {
    parameters: { ...Object.fromEntries(named), ...(needsSession && { session_id }), ...queries[operation] },
    body: bodies[operation] ?? {},
  };
}
