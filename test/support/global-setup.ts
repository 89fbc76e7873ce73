import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { inCi } from "../../src/cli/setup/machine.js";
import { messageOf } from "../../src/core/errors.js";
import { joinCluster } from "../../src/db/embedded/cluster.js";
import { folderForPostgres } from "./memory-folder.js";
import { tier } from "./tiers.js";

const { env } = process;
const cleanUps: (() => unknown)[] = [];

async function startDatabase() {
  const dataDir = mkdtempSync(join(folderForPostgres(6 * 2 ** 30), "turnhold-test-db-"));
  // On exit, because after Ctrl-C vitest runs no teardown. The cluster's own exit hook comes first.
  const joining = joinCluster(dataDir);
  process.once("exit", () => rmSync(dataDir, { recursive: true, force: true }));
  const cluster = await joining;
  cleanUps.push(cluster.leave);
  await stopAutovacuum(cluster.url);
  env.TURNHOLD_TEST_DATABASE_URL = cluster.url;
}

/** A run leaves tens of thousands of tables that nothing reads again, and each pass would look at them all. */
async function stopAutovacuum(connectionString: string) {
  const client = new pg.Client({ connectionString });
  await client.connect();
  await client.query("ALTER SYSTEM SET autovacuum = off");
  await client.query("SELECT pg_reload_conf()");
  await client.end();
}

async function startEngine() {
  try {
    if (!env.TURNHOLD_TEST_CACHE_DIR) throw new Error("only `npm test` starts one");
    const { startTestEngine } = await import("./docker-engine.js");
    const engine = await startTestEngine({ cacheDir: env.TURNHOLD_TEST_CACHE_DIR });
    cleanUps.push(engine.stop);
    env.TURNHOLD_TEST_DOCKER_HOST = engine.dockerHost;
    env.TURNHOLD_TEST_IMAGE ||= engine.image;
  } catch (cause) {
    if (inCi()) throw new Error(`No Docker engine, and in CI nothing may be skipped: ${messageOf(cause)}`, { cause });
    env.TURNHOLD_TEST_NO_DOCKER = messageOf(cause);
    const notice = () => process.stderr.write(`Docker tests are skipped. No test engine: ${messageOf(cause)}\n`);
    notice();
    // Again at the end, where it is read.
    cleanUps.push(notice);
  }
}

/** vitest counts the tests of other tiers as skipped, as it does those that this machine cannot run. */
function explainSkips(vitest) {
  const skipped = vitest.state.getTestModules().flatMap((file) => [...file.children.allTests("skipped")]);
  const leftOut = skipped.filter((test) => test.meta().leftOut).length;
  if (leftOut === 0) return;
  const owner = tier() === "rest" ? "npm test" : "npm run test:all";
  process.stderr.write(`${leftOut} of the ${skipped.length} skipped tests are only left to \`${owner}\`.\n`);
}

/** Starts what all test files share. The workers start later, and so inherit the variables that name it. */
export async function setup({ vitest }) {
  cleanUps.push(() => explainSkips(vitest));
  try {
    if (!env.TURNHOLD_TEST_DATABASE_URL) await startDatabase();
    if (!env.TURNHOLD_TEST_DOCKER_HOST) await startEngine();
  } catch (error) {
    await teardown();
    throw error;
  }
}

export async function teardown() {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
}
