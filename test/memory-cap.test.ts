import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { expect, test } from "vitest";
import WebSocket from "ws";
import { createSession } from "../src/sessions/records.js";
import { cappedReplica, times } from "./support/capped-replica.js";
import { ALL_ONLY } from "./support/tiers.js";

const RUNS = "/agents/puppet/runs";
const JSON_BODY = { "content-type": "application/json" };
const FORM_BODY = { "content-type": "application/x-www-form-urlencoded" };
const IN_BACKGROUND = { stream: false, background: true };
const MB = 1e6;

/** One character beyond Latin-1 doubles what V8 needs for a text. */
const textOf = (bytes) => "€".padEnd(bytes - 2, "x");
const statusesOf = (answers) => [...new Set(answers.map(({ status, statusCode }) => status ?? statusCode))].sort();
const asJson = (fields) => [Buffer.from(JSON.stringify(fields)), JSON_BODY];
const asForm = (fields) => [Buffer.from(new URLSearchParams(fields).toString()), FORM_BODY];

async function asMultipart(fields) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  const encoded = new Response(form);
  return [Buffer.from(await encoded.arrayBuffer()), { "content-type": encoded.headers.get("content-type") }];
}

async function oversizedBodies({ ada, settled }) {
  const huge = { text: textOf(30 * MB) };
  const state = asJson({ session_state: huge });
  const metadata = asForm({ message: "hi", metadata: JSON.stringify(huge) });
  const values = asJson({ message: "hi", metadata: { all: Array(140_000).fill({}) } });
  const refused = await Promise.all([
    times(4, () => ada.send("POST", "/sessions", ...state)),
    times(4, () => ada.send("POST", RUNS, ...metadata)),
    times(20, () => ada.send("POST", RUNS, ...values)),
  ]);
  expect(refused.map(statusesOf)).toEqual([[422], [400], [400]]);

  await times(60, () => {
    const sending = ada.begin("POST", RUNS, { ...JSON_BODY, "content-length": 31 * MB });
    return new Promise((resolve) => sending.on("response", resolve).write(state[0], resolve));
  });
  await settled();
}

const largePdf = () => new File(["%PDF-1.7\n", randomBytes(20 * MB)], "a.pdf");

async function largeAttachments({ ada }) {
  const pdf = largePdf();
  const text = { filename: "a.txt", mime_type: "text/plain", content: textOf(20 * MB) };
  const withFile = await asMultipart({ message: "Read this €", files: pdf, stream: false });
  const withText = asForm({ message: "Read this", input_files: JSON.stringify([text]), stream: false });
  const held = await asMultipart({ message: "hold", files: pdf });
  expect(statusesOf(await times(8, () => ada.stall("POST", RUNS, ...held)))).toEqual([200]);
  ada.hangUp();
  await ada.send("DELETE", "/users/ada/sessions");
  const answers = await Promise.all([
    times(3, () => ada.send("POST", "/agents/reader/runs", ...withFile)),
    times(3, () => ada.send("POST", "/workflows/flow/runs", ...withText)),
    times(2, () => ada.send("POST", "/agents/coder/runs", ...withFile)),
  ]);
  expect(statusesOf(answers.flat())).toEqual([200]);
}

async function longSessions({ ada, db, url, settled }) {
  const runs = await times(4, () => ada.json(RUNS, { message: "tools 50", session_id: "long", ...IN_BACKGROUND }));
  const flow = await ada.json("/workflows/flow/runs", { message: "tools 50", ...IN_BACKGROUND });
  // As release 0.1.0 let them be stored.
  const old = { componentType: "agent", userId: "ada", state: { text: textOf(30 * MB) } };
  for (const sessionId of ["old-1", "old-2"]) await createSession(await db.open(), { ...old, sessionId });
  const resume = ({ run_id }) => `${RUNS}/${run_id}/resume`;
  for (const path of [...runs.map(resume), `/workflows/flow/runs/${flow.run_id}/resume`]) await ada.send("POST", path);

  const [details, lists, sessions] = await Promise.all([
    times(30, () => ada.send("GET", "/sessions/long")),
    times(3, () => ada.send("GET", "/sessions/long/runs")),
    times(4, () => ada.send("GET", "/sessions")),
  ]);
  expect(statusesOf([...details, ...lists, ...sessions])).toEqual([200]);
  expect(Math.min(...[...lists, ...sessions].map(({ size }) => size))).toBeGreaterThan(60 * MB);

  for (const [method, path] of [
    ["GET", "/sessions/long/runs"],
    ["POST", resume(runs[0])],
  ]) {
    expect(statusesOf(await times(300, () => ada.stall(method, path)))).toEqual([200, 429]);
    await settled();
    ada.hangUp();
    await settled();
  }
  await times(100, async () => {
    const socket = new WebSocket(`${url.replace("http", "ws")}/workflows/ws`, { headers: ada.headers });
    ada.open.add({ destroy: () => socket.terminate() });
    await once(socket, "open");
    socket.pause();
    socket.send(JSON.stringify({ action: "reconnect", workflow_id: "flow", run_id: flow.run_id }));
    socket.send(Buffer.alloc(4 * MB, " "), { fin: false, binary: false });
  });
  await settled();
}

async function modelBesideSlowStreams({ ada, db }) {
  const { run_id } = await ada.json(RUNS, { message: "tools 50", ...IN_BACKGROUND });
  const resume = `${RUNS}/${run_id}/resume`;
  await ada.send("POST", resume);
  const withFile = await asMultipart({ message: "€", files: largePdf(), session_id: "pdfs", ...IN_BACKGROUND });
  expect(statusesOf(await times(2, () => ada.send("POST", "/agents/reader/runs", ...withFile)))).toEqual([202]);
  await times(45, () => ada.stall("POST", resume));
  const statuses = async () => statusesOf(await db.sql("SELECT status FROM runs WHERE session_id = 'pdfs'"));
  await expect.poll(statuses, { timeout: 120_000 }).toEqual(["COMPLETED"]);
}

async function slowDownloads({ ada, settled }) {
  const upload = (path, body) => ada.send("POST", `/agents/coder/uploads?session_id=files&path=${path}`, body);
  await upload("big.bin", randomBytes(30 * MB));
  await upload(
    "big.txt",
    randomBytes(3.5 * MB)
      .toString("hex")
      .replace(/.{40}/g, "$&\n"),
  );
  for (const route of ["download?path=big.bin&", "archive?", "diff?path=big.txt&"]) {
    const answers = await times(60, () => ada.stall("GET", `/filesystem/${route}session_id=files`));
    expect(statusesOf(answers)).toEqual([200, 429]);
    await settled();
    ada.hangUp();
  }
}

async function manyWorkspaces({ ada }) {
  const content = randomBytes(20 * MB);
  const upload = (session) => ada.send("POST", `/agents/coder/uploads?session_id=${session}&path=big.bin`, content);
  expect(statusesOf(await times(12, (at) => upload(`own-${at}`)))).toEqual([200]);
  const forks = await times(12, () => ada.json("/sessions/own-0/fork", {}));
  const restored = await times(12, (at) =>
    ada.json(`/agents/coder/uploads?session_id=${forks[at].session_id}&path=a.json`, {}),
  );
  expect(new Set(restored.map(({ status }) => status))).toEqual(new Set(["COMPLETED"]));
}

// One process for all, since what one kind of request leaves behind adds to the next.
test("no sequence of one user's requests takes a replica past 512 MB, or costs another user their turn", {
  ...ALL_ONLY,
  timeout: 600_000,
}, async () => {
  const replica = await cappedReplica();
  for (const load of [
    oversizedBodies,
    largeAttachments,
    longSessions,
    modelBesideSlowStreams,
    slowDownloads,
    manyWorkspaces,
  ]) {
    await load(replica);
    await replica.servesOthers();
    replica.ada.hangUp();
    await replica.settled();
  }
  await replica.lostNoTurn();
});
