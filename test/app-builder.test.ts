import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { PostgresDb } from "../src/index.js";
import { HARNESSES } from "./support/agents.js";
import { newDatabaseUrl } from "./support/database.js";
import { startNode } from "./support/processes.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const PRINTED = `Built: "A bakery", Likes: 0
Liked, on the other replica: "A bakery", Likes: 1
While the turn is RUNNING: "Rye & Co", Likes: 1
Edited by hand: "Rye & Daughters", Likes: 1
The fork, liked again: "Rye Cafe", Likes: 2
The original: "Rye & Daughters", Likes: 1
After its replica was killed: "Rye & Daughters", Likes: 1
The app was started anew: true
`;

test("the app builder's page shows what it prints", () => {
  expect(readFileSync("examples/app-builder/README.md", "utf8")).toContain(PRINTED);
});

describeLocal("the app builder", () => {
  test.for(HARNESSES)(
    "on %s shows the same app after edits, a fork and its replica's death",
    ALL_ONLY,
    async (kind) => {
      const url = await newDatabaseUrl();
      const example = startNode("examples/app-builder/main.mjs", [kind], { DATABASE_URL: url });
      expect(await example.exited).toMatchObject({ code: 0, stdout: PRINTED, stderr: "" });

      const db = new PostgresDb({ url });
      onTestFinished(() => db.close());
      const sql = await db.open();
      // The killed replica could not take back the port at which the other had reached it.
      expect(await sql.query("SELECT FROM peers")).toHaveLength(1);
      expect(await sql.query("SELECT FROM computers")).toEqual([]);
    },
  );
});
