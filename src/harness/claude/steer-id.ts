import { hash, randomBytes, type UUID } from "node:crypto";
import { valueAt } from "../../core/json.js";
import { parseLine } from "../file-lines.js";

function prefixOf(steerId: string): string {
  return hash("sha256", steerId).replace(/^(.{8})(.{4})(.{3})(.{3}).*/, "$1-$2-4$3-8$4-");
}

/**
 * The id under which a steering message is sent. Claude Code silently drops a message whose id its transcript has, so
 * each sending gets its own, and they share only the beginning.
 */
export function messageIdFor(steerId: string): UUID {
  return (prefixOf(steerId) + randomBytes(6).toString("hex")) as UUID;
}

/** A message is a line of its own if it began one of Claude Code's turns, and an attachment if it joined one. */
export function holdsSteer(line: Buffer, steerId: string): boolean {
  const prefix = prefixOf(steerId);
  const entry = line.includes(prefix) ? parseLine(line) : undefined;
  const id = entry?.type === "user" ? entry.uuid : valueAt(entry, "attachment", "source_uuid");
  return typeof id === "string" && id.startsWith(prefix);
}
