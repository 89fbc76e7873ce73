import type { TurnholdClient } from "../client/index.js";
import { TurnholdError } from "../core/errors.js";
import type { DatabaseFlags } from "./database.js";
import { connect, type RemoteFlags } from "./remote/client.js";
import { note, print, printJson } from "./terminal.js";

export type PreviewFlags = DatabaseFlags & RemoteFlags & { expires?: number; revoke?: boolean; json?: boolean };

/** A preview outlives this command, so only a server can give one. */
async function serverFor(session: string, flags: PreviewFlags): Promise<TurnholdClient> {
  if (flags.url !== undefined) return connect(flags);
  const { requireSession, withExistingDatabase } = await import("./database.js");
  const { findServer } = await import("./running-server.js");
  const server = await withExistingDatabase(flags, async (db) => {
    await requireSession(await db.open(), session);
    return findServer(db, { session, callsModel: false });
  });
  if (server) return connect(flags, server);
  const message =
    "A preview needs a server that has the session's agent. Start one with turnhold serve, or give --url.";
  throw new TurnholdError("invalid_request", message);
}

async function onlyService(client: TurnholdClient, session: string): Promise<string> {
  const names = (await client.services.list(session)).data.flatMap(({ name, port }) => (port ? [name] : []));
  if (names.length > 1) throw new TurnholdError("invalid_request", `Name one of the services: ${names.join(", ")}.`);
  if (names[0]) return names[0];
  throw new TurnholdError(
    "service_not_found",
    `Session "${session}" has no service with a port. Ask its agent to start one.`,
  );
}

/** `turnhold preview`. */
export async function previewCommand(session: string, service: string | undefined, flags: PreviewFlags): Promise<void> {
  if (flags.revoke && service !== undefined)
    throw new TurnholdError("invalid_request", "--revoke ends all of the session's previews. Leave the service out.");
  const client = await serverFor(session, flags);
  if (flags.revoke) {
    await client.previews.revoke(session);
    return print(`Revoked the previews of ${session}.`);
  }
  const request = { service: service ?? (await onlyService(client, session)), expires_in_seconds: flags.expires };
  const preview = await client.previews.create(session, request);
  if (flags.json) return printJson(preview);
  print(preview.url);
  note(`Whoever has this URL can use "${preview.service}" until ${preview.expires_at}.`);
}
