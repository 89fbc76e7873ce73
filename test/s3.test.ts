import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { STS } from "@aws-sdk/client-sts";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { AgentSession } from "../src/agents/session.js";
import { Checkpoints } from "../src/checkpoint/checkpoints.js";
import { S3CheckpointStore } from "../src/checkpoint/s3/index.js";
import { packageDir } from "../src/core/folders.js";
import { Database } from "../src/db/database.js";
import { testCheckpointStore } from "../src/testing/index.js";
import { eventually, KEY, newDb, startModel } from "./support/agents.js";
import { signal, TestSession } from "./support/checkpoint-host.js";
import { databaseUrl, newSchemaName, openDatabase } from "./support/database.js";
import { AWS_ISOLATION, credentials, faultyProxy, useMinio } from "./support/minio.js";
import { startNode } from "./support/processes.js";
import { post, startServe } from "./support/replicas.js";
import { describeDocker, dockerSandbox, testEngine } from "./support/sandboxes.js";
import { startSecondEngine } from "./support/second-engine.js";
import { filesRig } from "./support/session-files.js";
import { ALL_ONLY } from "./support/tiers.js";

const newBucket = useMinio();

describe("S3CheckpointStore", () =>
  testCheckpointStore(async () => new S3CheckpointStore((await newBucket()).options), test));

async function behindProxy(more?) {
  const bucket = await newBucket();
  const proxy = await faultyProxy(bucket.options.endpoint);
  const store = new S3CheckpointStore({ ...bucket.options, endpoint: proxy.endpoint, ...more });
  const read = (start, length, until = signal) => store.get("a/b", { start, length }, until);
  return { ...bucket, ...proxy, store, read };
}

test("a request that is throttled, or whose answer is lost, is made again, and a cut answer is resumed", async () => {
  const { store, read, faults, requests, keys } = await behindProxy({ prefix: "/x/y/" });
  const bytes = randomBytes(1000);
  faults.push("throttled", "lost");
  await store.put("a/b", bytes, signal);
  expect([store.location.split("/").slice(3), await keys()]).toEqual([["x", "y"], ["x/y/a/b.pack"]]);
  faults.push("lost", "cut", "cut");
  expect(await read(200, 800)).toEqual(bytes.subarray(200));
  expect(requests.slice(3).map(({ range }) => range)).toEqual([200, 200, 600, 800].map((at) => `bytes=${at}-999`));
  faults.push("lost");
  await store.delete("a/b", signal);
  expect(await keys()).toEqual([]);
});

test("a silent answer is given up and asked for again, and a slow one is waited for", ALL_ONLY, async () => {
  const { store, read, faults } = await behindProxy({ idleTimeoutSeconds: 4 });
  const bytes = randomBytes(100);
  await store.put("a/b", bytes, signal);
  // Had the slow one been given up too, the last fault would have been used.
  faults.push("silent", "stalled", "slow", "whole");
  expect(await read(0, 100)).toEqual(bytes);
  expect(faults).toEqual(["whole"]);
});

test("a fault that lasts is an error, and never a short, wrong or missing value", async () => {
  const { store, read, faults, requests, keys, options } = await behindProxy();
  faults.push("altered");
  await expect(store.put("a/b", randomBytes(1000), signal)).rejects.toThrow(/match/);
  expect(await keys()).toEqual([]);
  await store.put("a/b", randomBytes(1000), signal);
  faults.push("cut", "cut", "cut", "cut", "whole");
  await expect(read(0, 1000)).rejects.toThrow("broke off");
  await expect(read(5, 5)).rejects.toThrow("ignored the range");
  const elsewhere = new S3CheckpointStore({ ...options, bucket: "absent" });
  await expect(elsewhere.get("a/b", { start: 0, length: 1 }, signal)).rejects.toThrow("bucket does not exist");

  const [stop, before] = [new AbortController(), requests.length];
  faults.push("stalled");
  const reading = read(0, 1000, stop.signal);
  await eventually(() => expect(requests).toHaveLength(before + 1));
  stop.abort(new Error("cancelled"));
  await expect(reading).rejects.toThrow("cancelled");
});

test("the documented policy is enough, and the start-up check says what a lesser one lacks", async () => {
  const { options, keys } = await newBucket();
  const documented = /```json\n(.*?)```/s.exec(readFileSync(join(packageDir(), "docs/s3.md"), "utf8"))[1];
  const sts = new STS({ endpoint: options.endpoint, region: "us-east-1", credentials });
  const storeUnder = (policy, prefix = "production") => {
    const role = { RoleArn: "arn:aws:iam::000000000000:role/test", RoleSessionName: "test" };
    const assume = async () => {
      const { Credentials } = await sts.assumeRole({
        ...role,
        Policy: policy.replaceAll("my-checkpoints", options.bucket),
      });
      const { AccessKeyId, SecretAccessKey, SessionToken } = Credentials;
      return { accessKeyId: AccessKeyId, secretAccessKey: SecretAccessKey, sessionToken: SessionToken };
    };
    return new S3CheckpointStore({ ...options, prefix, credentials: assume });
  };
  await storeUnder(documented).check(signal);
  expect(await keys()).toEqual([]);
  await expect(storeUnder(documented, "other").check(signal)).rejects.toThrow(/^Could not write to s3:.*Access Denied/);
  await expect(storeUnder(documented.replace("DeleteObject", "GetObject")).check(signal)).rejects.toMatchObject({
    code: "checkpoint_store_failed",
    message: expect.stringContaining("Could not delete from"),
  });
});

test("bad options are refused at once", () => {
  const bad = [
    { bucket: "s3://b/c" },
    { prefix: "a/../b" },
    { endpoint: "minio:9000" },
    { credentials: {} },
    { Bucket: "b" },
  ];
  for (const options of [undefined, ...bad.map((each) => ({ bucket: "bucket", ...each }))]) {
    expect(() => new S3CheckpointStore(options)).toThrow(expect.objectContaining({ code: "invalid_settings" }));
  }
});

test("a restore of 2,000 files takes a few requests, and collection empties the bucket", async () => {
  const { store, requests, keys, faults } = await behindProxy();
  const session = new TestSession(await openDatabase(), { store });
  await session.turn("head -c 10240000 /dev/urandom | split -a 3 -b 5120");
  await session.turn("echo more >> xaaa");
  const packs = (await keys()).length;
  requests.length = 0;
  faults.push("cut");
  await session.goCold();
  expect(packs).toBe(3);
  // For each pack: its trees to verify, its trees to send, and its files. And one for the cut.
  expect(requests.length).toBeLessThanOrEqual(3 * packs + 1);

  await session.delete();
  expect(await session.checkpoints.collect(signal)).toMatchObject({ deletedPacks: packs });
  expect(await keys()).toEqual([]);
});

test("files, diffs and outputs are read from a bucket by range, with the agent's store or with none", async () => {
  const { store, options, requests, faults } = await behindProxy();
  const { db, rig, session, turn } = await filesRig({ store, keep: 2 });
  const first = await turn("mkdir outputs; echo kept > outputs/a; echo one > log; head -c 6M /dev/urandom > noise");
  await turn("rm outputs/a");
  const last = await turn("echo two >> log");
  await rig.checkpoints.collect(signal);

  requests.length = 0;
  faults.push("cut");
  const part = await session.read("noise", { offset: 3 << 20, length: 100 }).bytes();
  expect(part).toEqual(readFileSync(join(rig.guest.workspace, "noise")).subarray(3 << 20, (3 << 20) + 100));
  const lengths = requests.map(({ range }) => range.match(/\d+/g)).map(([from, to]) => to - from);
  expect(lengths.reduce((sum, length) => sum + length)).toBeLessThan(3 << 20);
  expect(await session.diff({ runId: last.runId }).text()).toContain("+two\n");
  expect((await session.search("two")).matches).toMatchObject([{ path: "log", line: 2 }]);
  expect(gunzipSync(await session.archive().bytes()).includes(part)).toBe(true);
  expect(await (await session.fork()).read("log").text()).toBe("one\ntwo\n");

  // As the CLI does, and a server for an agent that it does not serve.
  onTestFinished(() => void vi.unstubAllEnvs());
  const { accessKeyId: AWS_ACCESS_KEY_ID, secretAccessKey: AWS_SECRET_ACCESS_KEY } = credentials;
  const env = { ...AWS_ISOLATION, AWS_ENDPOINT_URL_S3: options.endpoint, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  const opened = new Map();
  const open = async () => ({ db, checkpoints: new Checkpoints(db, { opensFolders: true, opened }) });
  const get = vi.spyOn(S3CheckpointStore.prototype, "get");
  onTestFinished(() => get.mockRestore());
  const unserved = new AgentSession({ open }, rig.id);
  expect(await unserved.readOutput(first.runId, "outputs/a").text()).toBe("kept\n");
  expect(await unserved.read("log").text()).toBe("one\ntwo\n");
  expect(new Set(get.mock.contexts).size).toBe(1);
});

test("turnhold check finds the bucket by itself, and notices a pack that has gone", async () => {
  const { options, keys, remove } = await newBucket();
  const name = newSchemaName();
  await (await openDatabase()).query(`CREATE DATABASE ${name}`);
  const DATABASE_URL = Object.assign(new URL(databaseUrl()), { pathname: name }).href;
  const db = await Database.open({ connectionString: DATABASE_URL }, "turnhold", 2);
  onTestFinished(() => db.close());
  await new TestSession(db, { store: new S3CheckpointStore({ ...options, prefix: "a/b" }) }).turn("echo 1 > one");
  const check = () =>
    startNode("dist/cli/main.js", ["check"], {
      ...AWS_ISOLATION,
      DATABASE_URL,
      AWS_ENDPOINT_URL_S3: options.endpoint,
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    }).exited;
  expect(await check()).toMatchObject({ code: 0, stdout: expect.stringMatching(/1 pack.*no problems/) });
  await remove((await keys())[0]);
  expect(await check()).toMatchObject({
    code: 1,
    stderr: expect.stringContaining(`${options.bucket}/a/b" is missing`),
  });
});

describeDocker("two replicas that share only Postgres and S3", () => {
  test.skipIf(process.getuid() !== 0)(
    "a session goes on after one is destroyed with its Docker engine",
    ALL_ONLY,
    async () => {
      const db = newDb();
      const [{ options, keys }, model, { namespace }] = await Promise.all([newBucket(), startModel(), db.open()]);
      onTestFinished(async () => {
        for (const { id } of await dockerSandbox().list(namespace)) await dockerSandbox().destroy(id);
      });
      const { destroy, host, image } = await startSecondEngine();
      const second = { host, image };
      const serve = (docker) => {
        const coder = { id: "coder", apiKey: KEY, baseUrl: model.anthropicUrl };
        const plan = { db: { url: databaseUrl(), schema: db.schema, poolSize: 3 }, docker, store: options, coder };
        const config = join(packageDir(), "test/support/s3-replica-config.mjs");
        return startServe(["serve", config], { ...AWS_ISOLATION, PLAN: JSON.stringify(plan) });
      };
      const run = async ({ url }, message) =>
        (await post(`${url}/agents/coder/runs`, { message, session_id: "s1", stream: false })).json();

      // Alone at first, or the other might take the turn.
      const doomed = await serve(second);
      const first = "$ head -c 1000000 /dev/urandom > data && sha256sum data | tee sum";
      expect(await run(doomed, first)).toMatchObject({ status: "COMPLETED" });
      const [sum] = model.requests.at(-1).toolResults;
      const survivor = await serve(testEngine());
      expect(await dockerSandbox(second).list(namespace)).toHaveLength(1);
      expect(await dockerSandbox().list(namespace)).toEqual([]);
      doomed.child.kill("SIGKILL");
      await doomed.exited;
      await destroy();

      expect(await run(survivor, "$ sha256sum data")).toMatchObject({ status: "COMPLETED" });
      expect(sum).toMatch(/^\w{64} {2}data$/);
      expect(model.requests.at(-1)).toMatchObject({ prompts: [first, "$ sha256sum data"], toolResults: [sum] });
      expect(await db.sql("SELECT FROM pack_bytes")).toEqual([]);
      expect(await keys()).toHaveLength(2);
    },
  );
});
