import { z } from "zod";
import { TurnholdError } from "./errors.js";

export const MAX_SERVICES = 16;

const NAME_RULE = "must be a small letter and up to 31 more small letters, digits, _ and -";

export const serviceNameSchema = z.string().regex(/^[a-z][a-z0-9_-]{0,31}$/, NAME_RULE);

/**
 * A command that a session's computer keeps running.
 *
 * @example
 * const web: ServiceDefinition = { command: "npx vite --port 5173", port: 5173 };
 */
export interface ServiceDefinition {
  /** A shell line. It runs in the workspace. */
  command: string;
  /** Where it listens, on loopback. A preview needs one. */
  port?: number | undefined;
}

export const serviceSchema = z.strictObject({
  command: z
    .string()
    .max(8192)
    .regex(/\S/, "must not be empty")
    .refine((text) => !text.includes("\0") && text.isWellFormed(), "must not contain NUL or an unpaired surrogate"),
  port: z.int().min(1).max(65_535).optional(),
});

export type ServiceDefinitions = Readonly<Record<string, ServiceDefinition>>;

/** What a checkpoint says of its session's services. Null turns off one that the agent's options declare. */
export type DeclaredServices = Readonly<Record<string, ServiceDefinition | null>>;

/** The services that run: the agent's, with the session's over them. */
export function servicesOf(ofAgent: ServiceDefinitions, declared: DeclaredServices = {}): ServiceDefinitions {
  const entries = Object.entries({ ...ofAgent, ...declared });
  return Object.fromEntries(entries.filter((entry): entry is [string, ServiceDefinition] => entry[1] !== null));
}

/** Why these cannot run in one computer, if they cannot. */
export function faultInServices(services: ServiceDefinitions): string | undefined {
  const entries = Object.entries(services);
  if (entries.length > MAX_SERVICES) return `A session can have up to ${MAX_SERVICES} services. Remove one first.`;
  const users = new Map<number, string>();
  for (const [name, { port }] of entries) {
    if (port === undefined) continue;
    const other = users.get(port);
    if (other) return `The services "${other}" and "${name}" cannot both have port ${port}. Give one another port.`;
    users.set(port, name);
  }
  return undefined;
}

export const serviceDefinitionsSchema = z
  .record(serviceNameSchema, serviceSchema, {
    error: ({ code }) => (code === "invalid_key" ? `its name ${NAME_RULE}` : undefined),
  })
  .superRefine((services, context) => {
    const message = faultInServices(services);
    if (message) context.addIssue({ code: "custom", message });
  });

export const SERVICE_STATES = ["starting", "running", "restarting", "asleep", "unknown"] as const;

/**
 * @example
 * const crashing = (await session.services.list()).filter(({ state }) => state === "restarting");
 */
export interface ServiceStatus extends ServiceDefinition {
  name: string;
  /** `agent`: the agent's `services` option. `session`: a caller, or the agent's own tool. */
  declaredBy: "agent" | "session";
  /**
   * `starting`: its port is not open yet. `restarting`: it has ended, and waits to be started again. `asleep`: the
   * computer is frozen or gone. `unknown`: it has not answered in time.
   */
  state: (typeof SERVICE_STATES)[number];
  /** How often this computer has started it again. */
  restarts: number;
  /** Of the last time that it ended. */
  exitCode?: number | undefined;
}

export function noSuchService(name: string, services: ServiceDefinitions): TurnholdError {
  const names = Object.keys(services).sort().join(", ");
  const others = names ? `Its services are: ${names}.` : "It has none.";
  return new TurnholdError("service_not_found", `The session has no service ${JSON.stringify(name)}. ${others}`);
}

export interface ServiceChange {
  name: string;
  /** Null removes it. */
  service: ServiceDefinition | null;
}

/** A session's declarations after a change. Refuses one that cannot be made. */
export function withChange(
  ofAgent: ServiceDefinitions,
  declared: DeclaredServices | undefined,
  { name, service }: ServiceChange,
): DeclaredServices {
  const changed = { ...declared, [name]: service };
  if (service) {
    const fault = faultInServices(servicesOf(ofAgent, changed));
    if (fault) throw new TurnholdError("invalid_request", fault);
    return changed;
  }
  const present = servicesOf(ofAgent, declared);
  if (!Object.hasOwn(present, name)) throw noSuchService(name, present);
  if (!Object.hasOwn(ofAgent, name)) delete changed[name];
  return changed;
}
