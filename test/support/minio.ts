import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { createServer, request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { S3 } from "@aws-sdk/client-s3";
import { afterAll, beforeEach, vi } from "vitest";
import { eventually } from "./agents.js";
import { listen } from "./listen.js";
import { needsPrograms } from "./programs.js";
import { sparePort } from "./spare-port.js";

export const credentials = { accessKeyId: "made-up-id", secretAccessKey: "made-up-secret-51c0" };

/** Keeps the AWS SDK from this machine's settings and from any metadata service. */
export const AWS_ISOLATION = {
  AWS_EC2_METADATA_DISABLED: "true",
  AWS_CONFIG_FILE: "/dev/null",
  AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
};

// The server stops when this script's stdin closes, which it also does when the run is killed.
const SUPERVISOR = `minio server "$HOME/data" --address "$1" --quiet & read -r _; kill -9 $!; wait`;

async function startMinio() {
  const address = `127.0.0.1:${await sparePort()}`;
  const HOME = mkdtempSync(join(tmpdir(), "turnhold-minio-"));
  const env = {
    PATH: process.env.PATH,
    HOME,
    MINIO_ROOT_USER: credentials.accessKeyId,
    MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
    MINIO_UPDATE: "off",
    MINIO_BROWSER: "off",
    MINIO_CALLHOME_ENABLE: "off",
  };
  const child = spawn("sh", ["-c", SUPERVISOR, "sh", address], { env, stdio: ["pipe", "ignore", "inherit"] });
  const exited = once(child, "exit");
  const endpoint = `http://${address}`;
  const admin = new S3({ endpoint, region: "us-east-1", forcePathStyle: true, credentials, maxAttempts: 1 });
  await eventually(() => admin.listBuckets());
  const stop = async () => {
    child.stdin.end();
    await exited;
    rmSync(HOME, { recursive: true, force: true });
  };
  return { endpoint, admin, stop };
}

/** One real MinIO for the calling file. The result makes a bucket on it. */
export function useMinio() {
  let starting: ReturnType<typeof startMinio> | undefined;
  needsPrograms("minio");
  beforeEach(() => {
    for (const [name, value] of Object.entries(AWS_ISOLATION)) vi.stubEnv(name, value);
  });
  afterAll(async () => (await starting)?.stop());
  return async () => {
    starting ??= startMinio();
    const { endpoint, admin } = await starting;
    const Bucket = randomUUID();
    await admin.createBucket({ Bucket });
    return {
      options: { bucket: Bucket, endpoint, credentials },
      keys: async () => ((await admin.listObjectsV2({ Bucket })).Contents ?? []).map(({ Key }) => Key),
      remove: (Key) => admin.deleteObject({ Bucket, Key }),
    };
  };
}

/** What can become of an answer that the server has given in full. */
const FAULTS = {
  none: (reply, body) => reply.end(body),
  lost: (reply) => reply.destroy(),
  silent: () => {},
  cut: (reply, body) => reply.write(body.subarray(0, body.length / 2), () => reply.socket.end()),
  stalled: (reply, body) => reply.write(body.subarray(0, body.length / 2)),
  /** A byte at a time, each after 100 ms. */
  slow: (reply, body) =>
    body.length === 0
      ? reply.end()
      : reply.write(body.subarray(0, 1), () => setTimeout(FAULTS.slow, 100, reply, body.subarray(1))),
};

/** Stands before an S3 server, logs each request, and spoils one for each entry that is put in `faults`. */
export async function faultyProxy(upstream: string) {
  const faults = [];
  const requests = [];
  const server = createServer(async (incoming, reply) => {
    const { method, url, headers } = incoming;
    const fault = faults.shift() ?? "none";
    requests.push({ method, range: headers.range });
    const sent = await buffer(incoming);
    if (fault === "throttled") return reply.writeHead(503).end("<Error><Code>SlowDown</Code></Error>");
    if (fault === "whole") return reply.end("all of the object");
    if (fault === "altered") sent[0] ^= 1;
    const [answer] = await once(request(upstream + url, { method, headers, agent: false }).end(sent), "response");
    const body = await buffer(answer);
    const { connection: _, ...passed } = answer.headers;
    (FAULTS[fault] ?? FAULTS.none)(reply.writeHead(answer.statusCode, passed), body);
  });
  return { endpoint: `http://127.0.0.1:${await listen(server)}`, faults, requests };
}
