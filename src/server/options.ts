import { z } from "zod";
import { idSchema } from "../core/ids.js";
import { functionSchema } from "../core/parse.js";
import { previewDomainSchema } from "../core/preview-domain.js";
import { type JwtOptions, jwtSchema } from "./access/jwt-options.js";

/**
 * Who sent a request, as an `authenticate` hook reports it.
 *
 * @example
 * const identity: Identity = { userId: "ada", scopes: ["agents:read", "agents:coder:run"] };
 */
export interface Identity {
  /** Owns the runs and sessions that the request makes and, under `userIsolation`, sees no others. */
  userId?: string;
  /** Default: every scope but the admin's. */
  scopes?: readonly string[];
  /** May use every route, on every user's data. */
  admin?: boolean;
  /** JSON that a factory may trust. It is stored with the runs that a factory builds for. */
  claims?: Record<string, unknown>;
}

/**
 * What the HTTP API calls itself, and whom it lets in. Of `authenticate`, `jwt` and `securityKey`, the first that is
 * given decides alone.
 *
 * @example
 * const options: HttpOptions = { basePath: "/api", securityKey: process.env.OS_SECURITY_KEY };
 */
export interface HttpOptions {
  /** Default `"turnhold"`. */
  id?: string;
  name?: string;
  description?: string;
  /** The path that every route lies under, such as `"/api"`. */
  basePath?: string;
  /** One shared bearer token, which allows everything. */
  securityKey?: string;
  jwt?: JwtOptions;
  /** Says who sent the request. Returning nothing, or throwing, gives a 401. It must leave the body unread. */
  authenticate?: (request: Request) => Identity | null | undefined | Promise<Identity | null | undefined>;
  /** With `jwt` or `authenticate`: callers other than admins see only their own sessions and runs. Default true. */
  userIsolation?: boolean;
  /**
   * Other origins whose pages may call the API. Without auth, each of them can run commands through your agents.
   * Default: port 3000 of localhost, where agent-ui runs; with `authenticate`, none.
   */
  allowedOrigins?: readonly string[];
  /** Without auth: the names that the server answers to besides localhost and IP addresses. `"*"` is any. */
  allowedHosts?: readonly string[];
  /** The largest request body, a streamed upload apart. Default 32 MiB, which holds 20 MiB of attachments in base64. */
  maxBodyBytes?: number;
  /**
   * The memory that large bodies, answers, diffs and downloads may take at once. One user gets half, and requests that do
   * not fit wait. Default 192 MiB, which keeps a replica under 512 MB.
   */
  requestMemoryBytes?: number;
  /** The most requests and event streams that a user, other than an admin, may have open on this replica. Default 256. */
  maxRequestsPerUser?: number;
  /** How long a stream may be silent before a comment is sent, so that proxies keep it open. Default 15. */
  keepAliveSeconds?: number;
  /** How long the URL of a run's output is good for. Default 3,600. */
  outputUrlSeconds?: number;
  /** How long a WebSocket may take to authenticate. Default 10. */
  socketAuthSeconds?: number;
  /** The most WebSockets that this replica keeps open. A tenth of them may be yet to authenticate. Default 10,000. */
  maxSockets?: number;
  /**
   * A preview's origin is `<token>.<previewDomain>`. Its pages are untrusted, so it must not share a registered domain
   * with the API. With no scheme, that and the port are those by which the caller reached the API. Default `"localhost"`.
   */
  previewDomain?: string;
  /**
   * The most requests and WebSockets that this replica has open to services. One user gets half and one session an
   * eighth, and more wait. Each can hold 1 MiB for a slow viewer. Default 1,024.
   */
  maxPreviewConnections?: number;
}

/**
 * Where the server's log goes. A pino logger fits.
 *
 * @example
 * new AgentServer({ db, agents, logger: pino().child({ part: "agents" }) });
 */
export interface Logger {
  debug(fields: Record<string, unknown>, message: string): void;
  info(fields: Record<string, unknown>, message: string): void;
  warn(fields: Record<string, unknown>, message: string): void;
  error(fields: Record<string, unknown>, message: string): void;
}

const text = z.string().min(1);

export const appOptionsSchema = z.object({
  id: idSchema.default("turnhold"),
  name: text.optional(),
  description: z.string().optional(),
  basePath: z
    .string()
    .regex(/^(\/[\w~-][\w.~-]*)*\/?$/, 'must be a plain path, such as "/api"')
    .transform((path) => path.replace(/\/$/, ""))
    .default(""),
  // An empty key is refused rather than taken for none: an unset variable must not open the server.
  securityKey: z
    .string()
    .regex(/^[!-~]([ -~]*[!-~])?$/, "must be printable ASCII, not empty, with no space at either end")
    .optional(),
  jwt: jwtSchema.optional(),
  authenticate: functionSchema<NonNullable<HttpOptions["authenticate"]>>().optional(),
  userIsolation: z.boolean().default(true),
  allowedOrigins: z
    .array(
      z
        .string()
        .regex(/^[a-z][a-z\d+.-]*:\/\/[^/\s*]+\/?$/i, 'must be an origin, such as "https://app.example.com"')
        .transform((origin) => origin.replace(/\/$/, "").toLowerCase()),
    )
    .optional(),
  allowedHosts: z
    .array(
      z
        .string()
        .regex(/^(\*|[\w.-]+)$/, "must be a host name without a port")
        .toLowerCase(),
    )
    .default([]),
  maxBodyBytes: z
    .int()
    .positive()
    .max(256 * 2 ** 20)
    .default(32 * 2 ** 20),
  requestMemoryBytes: z
    .int()
    .min(2 ** 20)
    .default(192 * 2 ** 20),
  maxRequestsPerUser: z.int32().positive().default(256),
  keepAliveSeconds: z.number().positive().max(3600).default(15),
  outputUrlSeconds: z.int().min(1).max(604_800).default(3600),
  socketAuthSeconds: z.number().positive().max(3600).default(10),
  maxSockets: z.int32().positive().default(10_000),
  previewDomain: previewDomainSchema.optional(),
  maxPreviewConnections: z.int32().min(8).default(1024),
});

export type HttpSettings = z.output<typeof appOptionsSchema>;
export type AuthMode = "none" | "security_key" | "jwt" | "custom";

export function authModeOf(options: Pick<HttpOptions, "authenticate" | "jwt" | "securityKey">): AuthMode {
  if (options.authenticate) return "custom";
  if (options.jwt) return "jwt";
  return options.securityKey ? "security_key" : "none";
}
