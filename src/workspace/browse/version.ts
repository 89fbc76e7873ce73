import { hash } from "node:crypto";
import type { TreeEntry } from "../../checkpoint/format/tree.js";

function contentKey(entry: TreeEntry): string {
  if (entry.type === "file") return entry.extents.map(({ id, length }) => id ?? `${length} `).join("");
  return entry.type === "folder" ? entry.trees.join("") : entry.target;
}

/** It changes with the content, and a file's not with its mode or its time. */
export const versionOf = (entry: TreeEntry): string => hash("sha256", entry.type + contentKey(entry)).slice(0, 32);
