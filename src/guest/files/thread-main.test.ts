// A thread that fails only costs time, so no other test would notice one that never works.
import { once } from "node:events";
import { lstatSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { Worker } from "node:worker_threads";
import { expect, onTestFinished, test } from "vitest";
import { guestBundlePath } from "../../core/folders.js";
import { newStamps, setStamp } from "./stat-cache.js";

function newFolder() {
  const path = mkdtempSync(`${tmpdir()}/turnhold-test-`);
  onTestFinished(() => rmSync(path, { recursive: true }));
  return path;
}

function threadWith(workerData) {
  const thread = new Worker(guestBundlePath(), { workerData, env: {}, execArgv: [] });
  onTestFinished(async () => void (await thread.terminate()));
  return thread;
}

test("as a thread, the built guest writes the chunks that it is sent", async () => {
  const path = `${newFolder()}/f`;
  const thread = threadWith({ type: "write" });
  thread.postMessage([{ path, mode: 0o600, offset: 0, data: Buffer.from("text"), whole: true }]);
  await once(thread, "message");
  expect(readFileSync(path, "utf8")).toBe("text");
});

test("as a thread, the built guest marks the files that are unchanged, and no others", async () => {
  const path = newFolder();
  const names = ["kept", "mapped", "removed"];
  const stamps = newStamps(names.length);
  for (const [at, name] of names.entries()) {
    writeFileSync(`${path}/${name}`, "");
    setStamp(stamps, at, lstatSync(`${path}/${name}`), true);
  }
  const mapped = new Set([lstatSync(`${path}/mapped`).ino]);
  rmSync(`${path}/removed`);
  const unchanged = new Uint8Array(new SharedArrayBuffer(names.length));
  const folders = [{ path, names: names.join("/"), stamps, unchanged }];
  await once(threadWith({ type: "scan", folders, clock: Number.POSITIVE_INFINITY, mapped }), "exit");
  expect([...unchanged]).toEqual([1, 0, 0]);
});
