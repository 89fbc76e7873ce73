import { expect, test } from "vitest";
import { gatewayPathOf } from "../../core/git-gateway.js";
import { gitWriteOf } from "./pushes.js";

// In quadratic time, each would take minutes.
test("a path or a query that repeats the start of a pattern is still read", () => {
  const writeOf = (path, query = "") => gitWriteOf({ headers: {} }, { path, query }, false);
  const [path, query] = ["/lfs".repeat(200_000), "service=".repeat(200_000)];
  expect([writeOf(path, query), writeOf(`${path}/objects`)]).toEqual([undefined, "lfs"]);
  expect(gatewayPathOf(`a${"/".repeat(500_000)}b//`).slice(-2)).toBe("/b");
});
