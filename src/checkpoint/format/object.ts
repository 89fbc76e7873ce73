// docs/checkpoint-format.md is the contract for this folder. What has been written must stay readable for ever.
import { hash } from "node:crypto";
import { TurnholdError } from "../../core/errors.js";

/** Of streams and of checkpoint rows. Format 1 is format 2 with fewer areas, so one reader serves both. */
export const FORMAT_VERSION = 2;
export const isKnownFormat = (version: number): boolean => version === 1 || version === FORMAT_VERSION;

/** An object's first byte. It is hashed with the rest, so a file can never pass for a tree. */
export const CHUNK = 1;
export const TREE = 2;
export type Kind = typeof CHUNK | typeof TREE;

export const MAX_CHUNK_BYTES = 1 << 20;
export const MAX_TREE_BYTES = 8 << 20;
export const MAX_DEPTH = 10_000;

/** A SHA-256, one character per byte: far cheaper than a Buffer when there are a million. */
export type ObjectId = string;
export const ID_BYTES = 32;

export function idOf(object: Uint8Array): ObjectId {
  return hash("sha256", object, "binary");
}

/** The one area that every checkpoint has, and the only one that diffs and file routes show. */
export const WORKSPACE_AREA = "workspace";

export interface Limits {
  maxBytes: number;
  maxEntries: number;
}

/** For what is already committed: lowering a limit must not make it unreadable. */
export const NO_LIMITS: Limits = { maxBytes: Number.MAX_SAFE_INTEGER, maxEntries: 2 ** 32 - 1 };

/** Bytes that break the format. Whoever knows where they came from turns this into a TurnholdError. */
export class FormatError extends Error {}

export function must(condition: unknown, otherwise: string): asserts condition {
  if (!condition) throw new FormatError(otherwise);
}

export function tooLarge(what: string): TurnholdError {
  return new TurnholdError(
    "checkpoint_too_large",
    `The files cannot be checkpointed: ${what}. Have the agent remove what is at fault.`,
  );
}
