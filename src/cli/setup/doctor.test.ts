import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { databaseUrl, newSchemaName, openDatabase } from "../../../test/support/database.js";
import { Database } from "../../db/database.js";
import { SCHEMA_VERSION } from "../../db/migration-list.js";
import { doctorCommand } from "./doctor.js";

async function doctor(env = {}) {
  const dataDir = mkdtempSync(join(tmpdir(), "turnhold-doctor-"));
  const stdout = vi.spyOn(process.stdout, "write").mockReturnValue(true);
  const all = { DOCKER_HOST: `unix://${dataDir}/none.sock`, ...env };
  for (const [name, value] of Object.entries(all)) vi.stubEnv(name, value);
  try {
    const fit = await doctorCommand({ dataDir });
    return { fit, text: stdout.mock.calls.join(""), created: readdirSync(dataDir) };
  } finally {
    stdout.mockRestore();
    vi.unstubAllEnvs();
    rmSync(dataDir, { recursive: true });
  }
}

test.skipIf(process.platform !== "linux")("one sandbox is enough, and no key is shown or needed", async () => {
  const { fit, text, created } = await doctor({ ANTHROPIC_API_KEY: "made-up-key" });
  expect(text).toMatch(/^problem +Docker .*none\.sock/m);
  expect(text).toMatch(/^ok +Database +embedded Postgres \d+/m);
  expect(text).toMatch(/^ok +Anthropic key +ANTHROPIC_API_KEY is set\nnote +OpenAI key +Set OPENAI_API_KEY/m);
  expect(text).not.toContain("made-up-key");
  expect(text).toContain("can run a turn here, in the local sandbox");
  expect([fit, created]).toEqual([true, []]);
});

const { TURNHOLD_TEST_DOCKER_HOST } = process.env;
test.skipIf(!TURNHOLD_TEST_DOCKER_HOST)("it finds Docker, and says how the image gets built", async () => {
  const { fit, text } = await doctor({ DOCKER_HOST: TURNHOLD_TEST_DOCKER_HOST });
  expect(text).toMatch(/^ok +Docker .*\n(ok +Image |note +Image .*turnhold image build)/m);
  expect(fit).toBe(true);
});

test("it reports the schema's state without migrating it", async () => {
  const name = newSchemaName();
  await (await openDatabase()).query(`CREATE DATABASE ${name}`);
  const DATABASE_URL = Object.assign(new URL(databaseUrl()), { pathname: name }).href;
  for (const _ of ["first", "again"]) {
    expect((await doctor({ DATABASE_URL })).text).toMatch(/^note +Database .*no schema yet.*turnhold migrate/m);
  }
  const db = await Database.open({ connectionString: DATABASE_URL }, "turnhold", 2);
  onTestFinished(() => db.close());
  expect((await doctor({ DATABASE_URL })).text).toContain(`schema version ${SCHEMA_VERSION}\n`);
  await db.query("UPDATE turnhold SET version = 999");
  expect(await doctor({ DATABASE_URL })).toMatchObject({ fit: false, text: expect.stringContaining("Upgrade") });
});

test.for(["postgres://me:hunter2@localhost/db?host=/nonexistent", "me:hunter2"])(
  "a DATABASE_URL that does not work makes the machine unfit, and its password is not shown: %#",
  async (DATABASE_URL) => {
    const { fit, text } = await doctor({ DATABASE_URL });
    expect(text).toMatch(/^problem +Database .*it needs a database/ms);
    expect([fit, text.includes("hunter2")]).toEqual([false, false]);
  },
);
