// A session's handle on real Postgres, with the real capture, and real git to hold it against.

import { execFileSync } from "node:child_process";
import { AgentSession } from "../../src/agents/session.js";
import { publishCheckpoint } from "../../src/sessions/publish.js";
import { findChanges } from "../../src/turn/changes.js";
import { scratchDir } from "./agents.js";
import { signal, TestSession } from "./checkpoint-host.js";
import { openDatabase } from "./database.js";

export async function filesRig(options = {}) {
  const db = await openDatabase();
  const rig = new TestSession(db, options);
  const { checkpoints } = rig;
  const session = new AgentSession({ open: async () => ({ db, checkpoints }) }, rig.id);
  const warnings = [];
  const computer = {};
  const stage = async (script, kind = "turn") => {
    const staged = await rig.stage(script);
    const attempt = { db, signal, claim: staged.writer, report: { warn: (text) => warnings.push(text) } };
    const before = rig.head;
    return { staged, results: () => findChanges({ attempt, agent: { checkpoints }, computer }, before, staged, kind) };
  };
  /** Commits what the script leaves. Resolves with what the run would show. */
  async function turn(script = "", kind = "turn") {
    const { staged, results } = await stage(script, kind);
    const { files, outputs } = kind === "turn" ? await results() : {};
    rig.head = await staged.writer.write(async (tx) => {
      await rig.end(staged.writer, "COMPLETED", tx);
      return publishCheckpoint(tx, { checkpoints, staged, kind, outputs });
    });
    return { runId: staged.writer.runId, ...files };
  }
  return { db, rig, session, stage, turn, warnings };
}

/** Git with no config of this machine's. Input and output are bytes, one character each. */
export function gitIn(cwd = scratchDir()) {
  const identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "safe.directory=*"];
  const env = { PATH: process.env.PATH, HOME: cwd, GIT_CONFIG_NOSYSTEM: "1", GIT_CONFIG_GLOBAL: "/dev/null" };
  const git = (args, input?) =>
    execFileSync("git", [...identity, ...args], {
      cwd,
      env,
      input,
      encoding: "latin1",
      stdio: "pipe",
      maxBuffer: 2 ** 28,
    });
  return Object.assign(git, { cwd });
}
