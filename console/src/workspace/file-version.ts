import { TurnholdError } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import type { Snapshot } from "./snapshot.js";

/** Tells whether a file has changed, without loading it. Undefined if there is no such file. */
export async function readVersion(
  { sessionId: session_id, at }: Pick<Snapshot, "sessionId" | "at">,
  path: string,
): Promise<string | undefined> {
  try {
    return (await client.files.content({ session_id, at, path, limit: 4 })).version;
  } catch (error) {
    if (error instanceof TurnholdError && (error.status === 404 || error.status === 400)) return undefined;
    throw error;
  }
}
