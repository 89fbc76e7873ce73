import { TurnholdClient } from "../../client/index.js";
import { note } from "../terminal.js";

export interface RemoteFlags {
  url?: string;
}

/** The server is asked once, without patience, so that a mistyped URL fails at once. Later calls outlast a restart. */
export async function connect({ url = "" }: RemoteFlags): Promise<TurnholdClient> {
  const token = process.env.TURNHOLD_TOKEN?.trim() || process.env.OS_SECURITY_KEY?.trim() || undefined;
  let told = false;
  const onRetry = (): void => {
    if (!told) note("The server did not answer. Trying again.");
    told = true;
  };
  const client = new TurnholdClient({ url, token, onRetry });
  await client.info({ retrySeconds: 0 });
  return client;
}
