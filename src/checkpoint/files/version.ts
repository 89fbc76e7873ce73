import { hash } from "node:crypto";
import type { Entry } from "../../protocol/checkpoint/tree.js";

function contentKey(entry: Entry): string {
  if (entry.type === "file") return entry.extents.map(({ id, length }) => id ?? `${length} `).join("");
  return entry.type === "folder" ? entry.trees.join("") : entry.target;
}

/** It changes with the content, and a file's not with its mode or its time. */
export const versionOf = (entry: Entry): string => hash("sha256", entry.type + contentKey(entry)).slice(0, 32);
