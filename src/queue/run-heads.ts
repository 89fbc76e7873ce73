import type { Run } from "../core/run.js";
import type { Sql } from "../db/sql.js";
import { RUN_COLUMNS, RUN_TABLES, withoutNulls } from "./records.js";

/** Whose a run is and where it stands, without what it was asked or has come to. It is small whatever the run. */
export type RunHead = Pick<
  Run,
  | "runId"
  | "sessionId"
  | "sessionSeq"
  | "componentType"
  | "componentId"
  | "parentRunId"
  | "componentName"
  | "userId"
  | "status"
  | "waitingOn"
  | "rewound"
  | "attempts"
  | "createdAt"
  | "startedAt"
  | "finishedAt"
>;

const HEAD = `
SELECT ${RUN_COLUMNS},
  CASE WHEN r.parent_run_id IS NOT NULL THEN json_field(json_field(r.request, 'child'), 'name') END AS "componentName"
FROM ${RUN_TABLES} WHERE r.id = $1`;

export async function readRunHead(sql: Sql, runId: string): Promise<RunHead | undefined> {
  const [row] = await sql.query<RunHead>(HEAD, [runId]);
  return row && withoutNulls(row);
}
