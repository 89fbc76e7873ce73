import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { packageDir } from "../../src/core/folders.js";
import { eventually, KEY, newDb, startModel } from "./agents.js";
import { databaseUrl } from "./database.js";
import { JWT, signedIn } from "./http.js";
import { startServe } from "./replicas.js";

const CAP_BYTES = 512e6;
const SCOPES = [
  "agents:run",
  "agents:read",
  "workflows:run",
  "workflows:read",
  "sessions:read",
  "sessions:write",
  "sessions:delete",
];

export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, at) => make(at)));

async function userOf(url, sub) {
  const headers = await signedIn({ sub, scopes: SCOPES });
  const open = new Set();
  const hangUp = () => {
    for (const each of open) each.destroy();
  };
  onTestFinished(hangUp);
  /** A request on a connection of its own. */
  const begin = (method, path, more = {}) => {
    const sending = request(url + path, { method, headers: { ...headers, ...more }, agent: false });
    open.add(sending.on("error", () => {}));
    return sending;
  };
  /** Resolves once the status has come. Nothing of the body is read. */
  const stall = async (method, path, body?, more?) =>
    (await once(begin(method, path, more).end(body), "response"))[0].on("error", () => {});
  /** The status and the size of the answer, whose bytes are dropped as they come. */
  async function send(method, path, body?, more?) {
    const response = await stall(method, path, body, more);
    let size = 0;
    for await (const chunk of response) size += chunk.length;
    return { status: response.statusCode, size };
  }
  const json = async (path, body?) => {
    const init = body && { method: "POST", body: JSON.stringify(body) };
    return (await fetch(url + path, { ...init, headers: { ...headers, "content-type": "application/json" } })).json();
  };
  return { headers, open, begin, stall, send, json, hangUp };
}

/**
 * `turnhold serve` with default limits, which is killed, as a container would be, if it passes 512 MB. All the while
 * bob has a turn under way.
 */
export async function cappedReplica() {
  const db = newDb();
  const model = await startModel();
  const plan = { db: { url: databaseUrl(), schema: db.schema }, jwt: JWT, apiKey: KEY, baseUrl: model.anthropicUrl };
  const config = join(packageDir(), "test/support/capped-config.mjs");
  const { url, child } = await startServe(["serve", config], { PLAN: JSON.stringify(plan) });
  let peak = 0;
  const measure = () => {
    const status = (child.exitCode ?? child.signalCode) ? "" : readFileSync(`/proc/${child.pid}/status`, "utf8");
    peak = Math.max(peak, 1024 * Number(/VmHWM:\s+(\d+)/.exec(status)?.[1] ?? 0));
    if (peak > CAP_BYTES) child.kill("SIGKILL");
    return peak;
  };
  const watching = setInterval(measure, 50);
  onTestFinished(() => {
    clearInterval(watching);
    console.log(`The replica's peak was ${Math.round(peak / 1e6)} MB`);
    expect(peak).toBeLessThan(CAP_BYTES);
  });
  const [ada, bob] = await Promise.all(["ada", "bob"].map((name) => userOf(url, name)));
  const held = await bob.json("/agents/puppet/runs", { message: "hold", stream: false, background: true });
  const poll = () => bob.json(`/agents/puppet/runs/${held.run_id}?session_id=${held.session_id}`);
  await eventually(async () => expect((await poll()).status).toBe("RUNNING"));

  async function servesOthers() {
    const large = { message: `big ${"x".repeat(500_000)}`, stream: false };
    expect(await bob.json("/agents/puppet/runs", large)).toMatchObject({ status: "COMPLETED" });
  }

  async function lostNoTurn() {
    child.kill("SIGUSR2");
    await eventually(async () => expect((await poll()).status).toBe("COMPLETED"));
    expect(await db.sql("SELECT attempt FROM runs WHERE id = $1", [held.run_id])).toEqual([{ attempt: 1 }]);
    expect(measure()).toBeLessThan(CAP_BYTES);
  }

  /** Resolves once the server has done all that it can for clients who read nothing: it uses no more CPU time. */
  async function settled() {
    const ticks = () => readFileSync(`/proc/${child.pid}/stat`, "utf8").split(" ").slice(13, 15).join();
    const readings = [];
    const isIdle = () => readings.push(ticks()) > 2 && new Set(readings.slice(-3)).size === 1;
    await expect.poll(isIdle, { interval: 50, timeout: 60_000 }).toBe(true);
  }
  return {
    url,
    db,
    ada,
    servesOthers,
    lostNoTurn,
    settled,
  };
}
