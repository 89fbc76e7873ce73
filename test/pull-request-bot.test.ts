import { readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { ACCOUNTS } from "../examples/pull-request-bot/accounts.mjs";
import { contentOf, FRAME_HEADER_BYTES, readFrameHeader } from "../src/checkpoint/format/frame.js";
import { PACK_HEADER } from "../src/checkpoint/pack.js";
import { PostgresDb } from "../src/index.js";
import { HARNESSES } from "./support/agents.js";
import { newDatabaseUrl } from "./support/database.js";
import { startNode } from "./support/processes.js";
import { describeLocal } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const PRINTED = `ada's issue 1: pushed bot/issue-1. The registry saw ada's token.
ada's issue 2: pushed bot/issue-2. The registry saw no request.
Tokens on bot/issue-2: none

After a review, bot/issue-1 has these commits that main has not:
Bot: Add a greeting
Reviewer: Add a note
Bot: Answer a review comment
It differs from main in: NOTES.md,greeting.txt
The session's diff has: greeting.txt
The greeting is: HELLO,GOODBYE

bob's issue 3: pushed bot/issue-3. The registry saw no request.
eve's issue 4: pushed bot/issue-4. The registry saw eve's token.
`;

/** Each token as it is, as git sends it, and as Postgres prints bytes. */
const CANARIES = Object.values(ACCOUNTS)
  .flatMap(({ gitToken, npmToken }) => [gitToken, npmToken, btoa(`x-access-token:${gitToken}`)])
  .flatMap((token) => [token, Buffer.from(token).toString("hex")]);

async function everyRow(sql) {
  const rows = [];
  for (const { name } of await sql.query("SELECT tablename AS name FROM pg_tables WHERE schemaname = current_schema()"))
    rows.push(...(await sql.query(`SELECT each::text AS text FROM ${name} each`)));
  return rows.map(({ text }) => text).join("\n");
}

async function inflatedPacks(sql) {
  const blocks = [];
  for (const { bytes } of await sql.query("SELECT bytes FROM pack_bytes")) {
    for (let rest = bytes.subarray(PACK_HEADER.length); rest.length > 0; ) {
      const length = FRAME_HEADER_BYTES + readFrameHeader(rest).payloadLength;
      blocks.push(await contentOf(rest.subarray(0, length)));
      rest = rest.subarray(length);
    }
  }
  return Buffer.concat(blocks).toString("latin1");
}

// The sessions of issues, and not those that hold environments.
const SHARERS = `
SELECT DISTINCT string_agg(DISTINCT user_id, ' ' ORDER BY user_id) AS users
FROM checkpoint_segments held JOIN checkpoints c ON c.id = held.checkpoint_id JOIN sessions s ON s.id = c.session_id
WHERE s.parent_id IS NULL GROUP BY segment_id ORDER BY users`;

test("the pull-request bot's page shows what it prints", () => {
  expect(readFileSync("examples/pull-request-bot/README.md", "utf8")).toContain(PRINTED);
});

describeLocal("the pull-request bot", () => {
  test.for(HARNESSES)(
    "on %s follows upstream and a reviewer, installs once for each scope, and leaves no token",
    ALL_ONLY,
    async (kind) => {
      const url = await newDatabaseUrl();
      const example = startNode("examples/pull-request-bot/main.mjs", [kind], { DATABASE_URL: url });
      expect(await example.exited).toMatchObject({ code: 0, stdout: PRINTED, stderr: "" });

      const db = new PostgresDb({ url });
      onTestFinished(() => db.close());
      const sql = await db.open();
      expect((await sql.query(SHARERS)).map(({ users }) => users)).toEqual(["ada", "ada bob", "bob", "eve"]);

      // The install script and the second issue have copied their computer's environment and other files to the workspace.
      const stored = `${await everyRow(sql)}\n${await inflatedPacks(sql)}`;
      const seen = [
        ...["npm_lifecycle_event=postinstall", "TURNHOLD_COMPUTER=1\0", "runtime/gitconfig\0", "Send header: GET /"],
        ...["ToolCallOutput", "Greetings are in upper case"],
      ];
      expect([...seen, ...CANARIES].filter((text) => stored.includes(text))).toEqual(seen);
    },
  );
});
