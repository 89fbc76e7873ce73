import { LOG } from "../prompts.js";
import type { Balancer } from "./balancer.js";

/** The log in a run's checkpoint or draft, or why it could not be read. */
export async function readLog(balancer: Balancer, sessionId: string, runId: string): Promise<string> {
  const path = `/filesystem/content?session_id=${sessionId}&at=${runId}&path=${LOG}`;
  const body = await balancer.json<{ content?: string; error_type?: string }>({ path }, 200, 404, 500);
  // Until a command has been allowed, there is no log.
  return body.content ?? (body.error_type === "file_not_found" ? "" : JSON.stringify(body));
}
