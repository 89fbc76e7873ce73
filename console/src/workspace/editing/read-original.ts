import { client } from "../../api/client.js";
import { bytes } from "../../ui/format.js";
import type { FileKey, Original } from "./edits.js";
import { decode } from "./file-text.js";

/** Each key press stores the whole text. */
const MAX_EDITED_BYTES = 512 * 1024;
const TOO_LARGE = `A file over ${bytes(MAX_EDITED_BYTES)} cannot be edited here. Download it, and upload it again.`;

/** From the file's bytes, since the text that the viewer has hides those that are not UTF-8. */
export async function readOriginal(
  { sessionId: session_id, path }: FileKey,
  at: string,
): Promise<Original | { version: string; obstacle: string }> {
  const facts = await client.files.content({ session_id, at, path, limit: 4 });
  const { version, size_bytes, checkpoint_id } = facts;
  if (size_bytes > MAX_EDITED_BYTES) return { version, obstacle: TOO_LARGE };
  const response = await client.files.download({ session_id, at, path });
  // The file has changed between the two requests.
  if ((response.headers.get("x-checkpoint-id") ?? checkpoint_id) !== checkpoint_id) {
    await response.body?.cancel();
    return readOriginal({ sessionId: session_id, path }, at);
  }
  const raw = decode(await response.arrayBuffer());
  if (raw !== undefined) return { version, raw };
  return { version, obstacle: "This file is not UTF-8 text, so saving it from here would damage it." };
}
