import { z } from "zod";
import { idSchema } from "../core/ids.js";
import { MAX_SERVICES, SERVICE_STATES, type ServiceStatus, serviceSchema } from "../core/service.js";
import { flagField, pagingFields } from "./fields.js";
import { keepRequestSchema } from "./files.js";
import { sessionQuerySchema } from "./sessions.js";

export const serviceRequestSchema = z.strictObject({
  command: serviceSchema.shape.command.describe("A shell line. It runs in the workspace"),
  port: serviceSchema.shape.port.describe("Where it listens, on loopback. A preview needs one"),
});

export const serviceStatusSchema = z
  .object({
    name: z.string().describe("Its name in the session"),
    ...serviceRequestSchema.shape,
    declared_by: z
      .enum(["agent", "session"])
      .describe("agent: the agent's services option. session: a caller, or the agent's own tool"),
    state: z
      .enum(SERVICE_STATES)
      .describe(
        "starting: its port is not open yet. restarting: it has ended, and waits to be started again. " +
          "asleep: the computer is frozen or gone. unknown: it has not answered in time",
      ),
    restarts: z.int().describe("How often this computer has started it again"),
    exit_code: z.int().optional().describe("Of the last time that it ended"),
  })
  .meta({ id: "Service" });

/**
 * @example
 * const previewable = (await client.services.list("s1")).data.filter(({ port }) => port !== undefined);
 */
export type WireService = z.infer<typeof serviceStatusSchema>;

const ownerQuerySchema = sessionQuerySchema.pick({ user_id: true });

export const serviceListQuerySchema = ownerQuerySchema.extend(
  pagingFields({ maxLimit: 100, defaultLimit: 2 * MAX_SERVICES }),
);

export const serviceRemovalQuerySchema = ownerQuerySchema.extend(keepRequestSchema.shape);

export const serviceChangeQuerySchema = serviceRemovalQuerySchema.extend({
  agent_id: idSchema.optional().describe("With it, a session that does not exist is created for this agent"),
});

export const serviceLogQuerySchema = ownerQuerySchema.extend({
  follow: flagField.default(false).describe("Keep the answer open, and send what the service writes from now on"),
});

export function wireService(service: ServiceStatus): WireService {
  const { name, command, port, state, restarts } = service;
  return { name, command, port, declared_by: service.declaredBy, state, restarts, exit_code: service.exitCode };
}
