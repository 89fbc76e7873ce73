import { isUtf8 } from "node:buffer";
import { TurnholdError } from "../../core/errors.js";
import { WORKSPACE_DIR } from "../../core/layout.js";

// In this folder, names and paths are bytes, one character each, as trees have them. Outside it they are text, in
// which a byte that is not UTF-8 is one of the private characters U+EF80 to U+EFFF. Unlike lone surrogates, those
// survive a URL, any JSON parser and Postgres.
const ESCAPE_BASE = 0xef00;
const ESCAPED = /([\uef80-\uefff])/;

const NOT_ASCII = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;

export function textOf(bytes: string): string {
  return bytes.replace(NOT_ASCII, (sequence) => {
    const raw = Buffer.from(sequence, "latin1");
    const text = raw.toString();
    return isUtf8(raw) && !ESCAPED.test(text) ? text : String.fromCharCode(...Array.from(raw, (b) => ESCAPE_BASE + b));
  });
}

export function bytesOf(text: string): string {
  const parts = text.split(ESCAPED);
  return parts.map((part, at) => Buffer.from(part, at % 2 ? "latin1" : "utf8").toString("latin1")).join("");
}

export const joinPath = (folder: string, name: string): string => (folder ? `${folder}/${name}` : name);

/** A path for a message. */
export const shown = (names: readonly string[]): string => JSON.stringify(textOf(names.join("/")).slice(0, 300));

/** The names along a caller's path, which is relative to the workspace or begins with it. */
export function parsePath(path: string): string[] {
  const relative = `${path}/`.startsWith(`${WORKSPACE_DIR}/`) ? path.slice(WORKSPACE_DIR.length) : path;
  const names = bytesOf(relative)
    .split("/")
    .filter((name) => name !== "" && name !== ".");
  const outside = relative === path && path.startsWith("/") && names.length > 0;
  if (!outside && !names.includes("..") && !path.includes("\0")) return names;
  throw new TurnholdError(
    "invalid_request",
    `The path ${JSON.stringify(path.slice(0, 300))} is not valid. Give one relative to ${WORKSPACE_DIR}, with no "..".`,
  );
}
