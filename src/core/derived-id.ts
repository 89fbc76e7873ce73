import { createHash } from "node:crypto";

/** A UUID (version 8) that the same parts always give, so that every attempt at a run names a thing alike. */
export function derivedId(...parts: string[]): string {
  const hex = createHash("sha256").update(JSON.stringify(parts)).digest("hex");
  return [hex.slice(0, 8), hex.slice(8, 12), `8${hex.slice(12, 15)}`, `a${hex.slice(15, 18)}`, hex.slice(18, 30)].join(
    "-",
  );
}
