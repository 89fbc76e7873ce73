import { createHash } from "node:crypto";
import { newId } from "./dialect.js";

/** A real API's, or one that release 0.1.0 stored. A conversation may hold these, and nothing here can check them. */
const FOREIGN = /^(?!sig_)[\w+/=-]{100,}$|^sig_[0-9a-f]{24}$/;

/** Has no secret, so that any server can check what another has signed. */
export function sign(api: string, content: unknown, id = newId("sig")): string {
  return `${id}-${createHash("sha256").update(`${api}:${id}:${content}`).digest("hex").slice(0, 16)}`;
}

export function isSigned(api: string, content: unknown, signature: unknown): boolean {
  const given = String(signature);
  return given === sign(api, content, given.split("-")[0]) || FOREIGN.test(given);
}
