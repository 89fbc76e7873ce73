import type { IncomingMessage } from "node:http";
import { ECHOING_METHODS, type SecretRule } from "../../core/secret-rule.js";
import { mayClimb, segmentsOf } from "./request-path.js";

const METHOD_OVERRIDES = ["x-http-method-override", "x-http-method", "x-method-override"];

/** The request's method, and those that it asks a server to take it for. */
export function methodsOf({ method = "", headers }: IncomingMessage, query: string): string[] {
  // Servers that follow CGI read "_" in a header's name as "-".
  const overrides = Object.keys(headers).filter((name) => METHOD_OVERRIDES.includes(name.replaceAll("_", "-")));
  const asked = [...overrides.map((name) => String(headers[name])), ...new URLSearchParams(query).getAll("_method")];
  return [method, ...asked].map((name) => name.toUpperCase());
}

function isAtOrBelow(path: string, top: string): boolean {
  const segments = segmentsOf(path);
  return top === "/" || (segmentsOf(top).every((name, index) => name === segments[index]) && !mayClimb(path));
}

/** Whether a rule holds for a request to its host. `path` has been normalised. */
export function matches(rule: SecretRule, methods: string[], path: string): boolean {
  return (
    methods.every((method) => rule.methods?.includes(method) ?? !ECHOING_METHODS.includes(method)) &&
    (rule.paths?.some((top) => isAtOrBelow(path, top)) ?? true)
  );
}
