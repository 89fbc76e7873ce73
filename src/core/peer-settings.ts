import { z } from "zod";
import { parse } from "./parse.js";

/**
 * Where a process listens for the other replicas, which forward previews, logs and terminals to the one that has the
 * computer. The port is opened when one of them first needs it.
 *
 * @example
 * const peers: PeerOptions = { host: process.env.POD_IP, port: 7790 };
 */
export interface PeerOptions {
  /**
   * The address to listen on. Default: `TURNHOLD_PEER_HOST`, else the local address of the connection to Postgres, or
   * every address if `address` is set.
   */
  host?: string | undefined;
  /** Each process on a machine needs its own. Default: `TURNHOLD_PEER_PORT`, else a free one. */
  port?: number | undefined;
  /** What the others dial if that differs, as behind NAT: `host` or `host:port`. Default: `TURNHOLD_PEER_ADDRESS`. */
  address?: string | undefined;
}

const hostSchema = z.union([z.ipv4(), z.ipv6(), z.string().regex(/^\w[\w.-]{0,252}$/)], {
  error: "must be an IP address or a host name, with no port",
});
const PORT_RANGE = "must be a port from 0 to 65535";
const portSchema = z.int(PORT_RANGE).min(0, PORT_RANGE).max(65_535, PORT_RANGE);

const addressSchema = z.string().transform((text, context) => {
  const [, bracketed, plain, digits] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(text) ?? [];
  const host = hostSchema.safeParse(bracketed ?? plain ?? text).data;
  const port = digits === undefined ? undefined : Number(digits);
  if (host && portSchema.min(1).optional().safeParse(port).success) return { host, port };
  context.addIssue("must be host, host:port or [IPv6 address]:port");
  return z.NEVER;
});

export const peerSettingsSchema = z.strictObject({
  host: hostSchema.optional(),
  port: portSchema.optional(),
  address: addressSchema.optional(),
});

export type PeerSettings = z.output<typeof peerSettingsSchema>;

/** Fills in what the options leave out. An empty variable is as good as none. */
export function withPeerVariables({ host, port, address }: PeerSettings, env: NodeJS.ProcessEnv): PeerSettings {
  const variable = <Value>(name: string, schema: z.ZodType<Value>): Value | undefined =>
    env[name] ? parse(schema, env[name], "invalid_settings", name) : undefined;
  return {
    host: host ?? variable("TURNHOLD_PEER_HOST", hostSchema),
    port: port ?? variable("TURNHOLD_PEER_PORT", z.string().transform(Number).pipe(portSchema)),
    address: address ?? variable("TURNHOLD_PEER_ADDRESS", addressSchema),
  };
}
