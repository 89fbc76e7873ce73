// A session whose service writes files on request, and the ways in which a test looks at it.
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";
import { attachToComputer } from "../../src/agents/attach.js";
import { runnerOf } from "../../src/agents/component.js";
import { findSession } from "../../src/sessions/records.js";
import { harnessAgent, newDb, sandboxed } from "./agents.js";

const SERVER = `const fs = require("fs"), id = crypto.randomUUID();
require("http").createServer((request, reply) => {
  const [, verb, name, content = name] = request.url.split("/");
  if (verb === "write") fs.writeFileSync(name, content);
  if (verb === "fill") fs.writeFileSync(name, crypto.getRandomValues(new Uint8Array(65536)));
  if (verb === "remove") fs.rmSync(name);
  reply.end(verb === "read" ? (fs.existsSync(name) ? fs.readFileSync(name) : "absent") : id);
}).listen(process.env.PORT)`;

export const WEB = { command: `exec node -e '${SERVER}'`, port: 8000 };

/** One replica's ways to a session's computer. `get("/id")` tells one run of the service from another. */
export function visitor(agent, db) {
  const connect = async (sessionId = "s1", wake = "restore") => {
    const call = { type: "connect", service: "web", waitMs: 60_000 };
    const options = { wake, signal: AbortSignal.timeout(60_000) };
    const { userId } = (await findSession(await db.open(), sessionId)) ?? {};
    const stream = await attachToComputer(db, { sessionId, userId, runner: () => runnerOf(agent) }, call, options);
    onTestFinished(() => void stream?.destroy());
    return stream;
  };
  const get = async (path, sessionId = "s1") => {
    const stream = await connect(sessionId);
    return new Promise((resolve, reject) =>
      request({ path, createConnection: () => stream }, (reply) => resolve(text(reply)))
        .on("error", reject)
        .end(),
    );
  };
  return { connect, get };
}

export async function withService(kind, sandbox, { queue, script, ...given } = {}) {
  const options = { services: { web: WEB }, ...given };
  const rig = await sandboxed(kind, sandbox, { queue, script, ...options });
  const { agent, db, model } = rig;
  const runs = (sessionId = "s1") => db.sql("SELECT * FROM runs WHERE session_id = $1 ORDER BY seq", [sessionId]);
  return {
    ...rig,
    ...visitor(agent, db),
    session: agent.session("s1"),
    /** A first checkpoint, with no turn. */
    begin: (sessionId = "s1", userId?) =>
      agent.session(sessionId, { userId }).upload([{ path: "a.txt", content: "a" }]),
    kinds: async (sessionId?) => (await runs(sessionId)).map(({ request }) => request.operation?.kind ?? "turn"),
    stateOf: async (sessionId = "s1") => {
      const [row] = await db.sql("SELECT * FROM computers WHERE session_id = $1 AND state <> 'retired'", [sessionId]);
      return row?.state === "warm" ? (row.awake ? "awake" : "frozen") : row?.state;
    },
    replica() {
      const other = newDb({ schema: db.schema, queue });
      const there = harnessAgent(kind, { model, db: other, sandbox, ...options });
      return { db: other, agent: there, ...visitor(there, other) };
    },
  };
}
