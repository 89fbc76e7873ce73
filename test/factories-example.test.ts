import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { newDatabaseUrl } from "./support/database.js";
import { startNode } from "./support/processes.js";

test("the factories example prints what its README shows", async () => {
  const [, stdout] = /```\n(200 [^`]+)```/.exec(readFileSync("examples/factories/README.md", "utf8"));
  const example = startNode("examples/factories/main.mjs", [], { DATABASE_URL: await newDatabaseUrl() });
  expect(await example.exited).toMatchObject({ code: 0, stderr: "", stdout });
});
