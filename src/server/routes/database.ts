import { z } from "zod";
import { rereadSchema } from "../../db/migrate.js";
import { DATABASE_ID } from "../../wire/discovery.js";
import { HttpError, json, quoted } from "../http/responses.js";
import { jsonAnswer, type Route, route } from "../http/route.js";
import type { RouteContext } from "./context.js";

const targetSchema = z.object({
  target_version: z.union([z.string(), z.int()]).optional().describe("Refused unless it is the latest"),
});

export function databaseRoutes({ service }: RouteContext): Route[] {
  async function migrate(target: string | number | undefined): Promise<Response> {
    const { version } = await service.db.migrate();
    // Opening migrated the schema, perhaps long ago. A newer release may have moved it on since, which this refuses.
    await rereadSchema(await service.db.open());
    if (String(target ?? version) !== String(version)) {
      throw new HttpError(400, `target_version must be ${version}, or left out: migrations only go to the latest.`);
    }
    return json({ message: `The database is at version ${version}, the latest.`, version });
  }
  const shared = {
    method: "post",
    tag: "Database",
    access: "admin",
    // AgentOS reads the query, and its Python client sends the body.
    query: targetSchema,
    body: targetSchema,
    answers: { 200: jsonAnswer("The schema is up to date", z.object({ message: z.string(), version: z.int() })) },
  } as const;
  return [
    route(
      { ...shared, path: "/databases/all/migrate", operationId: "migrate_all_databases", summary: "Migrate" },
      ({ query, body }) => migrate(query.target_version ?? body.target_version),
    ),
    route(
      { ...shared, path: "/databases/{db_id}/migrate", operationId: "migrate_database", summary: "Migrate, by id" },
      ({ query, body, param }) => {
        if (param("db_id") === DATABASE_ID) return migrate(query.target_version ?? body.target_version);
        throw new HttpError(404, `There is no database with the db_id ${quoted(param("db_id"))}. Use ${DATABASE_ID}.`);
      },
    ),
  ];
}
