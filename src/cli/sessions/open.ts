import { pipeline } from "node:stream/promises";
import { Checkpoints } from "../../checkpoint/checkpoints.js";
import { agentOptionsSchema } from "../../components/agent-options.js";
import { AgentRunner } from "../../components/agent-runner.js";
import { AgentSession } from "../../components/session.js";
import { rewindSession } from "../../coordinator/rewind.js";
import type { Database } from "../../db/database.js";
import type { PostgresDb } from "../../db/postgres-db.js";
import { systemCodeOf, TurnholdError } from "../../protocol/errors.js";
import { listRuns } from "../../runs/records.js";
import { findSession, type Session } from "../../runs/sessions.js";
import { type DatabaseFlags, withDatabase } from "../database.js";

export interface Opened {
  db: Database;
  checkpoints: Checkpoints;
  record: Session;
  session: AgentSession;
  /** Stands in for the session's agent, whose config this process does not have. It can only rewind. */
  runner: AgentRunner;
  /** Turns a run's number into its id. Anything else passes. */
  turn<Name extends string | undefined>(name: Name): Promise<Name | string>;
}

function rewinder(agentId: string, db: PostgresDb, checkpoints: Checkpoints): AgentRunner {
  return new AgentRunner(agentId, agentOptionsSchema.parse({ db, strictPersistence: true }), {
    framework: "external",
    sandboxed: true,
    intake: { limits: checkpoints.limits },
    async execute(attempt) {
      const { operation } = attempt.claim.request;
      if (operation?.kind === "rewind") return rewindSession(attempt, checkpoints, operation.checkpointId);
      throw new TurnholdError("lease_lost", "A process that can only rewind took this run.");
    },
  });
}

export function withSession(id: string, flags: DatabaseFlags, work: (opened: Opened) => Promise<void>): Promise<void> {
  return withDatabase(flags, async (owner) => {
    const db = await owner.open();
    const record = await findSession(db, id);
    if (!record)
      throw new TurnholdError("session_not_found", `There is no session "${id}". List them: turnhold sessions`);
    const checkpoints = new Checkpoints(db, { opensFolders: true });
    const runner = rewinder(record.componentId ?? "", owner, checkpoints);
    const session = new AgentSession({ open: async () => ({ db, checkpoints }), runner: () => runner }, id);
    const turn: Opened["turn"] = async (name) => {
      if (!/^\d{1,9}$/.test(name ?? "")) return name;
      const run = (await listRuns(db, { sessionId: id })).find(({ sessionSeq }) => sessionSeq === Number(name));
      if (run) return run.runId;
      throw new TurnholdError("run_not_found", `Session "${id}" has no run ${name}. See: turnhold sessions show ${id}`);
    };
    await work({ db, checkpoints, record, session, runner, turn });
  });
}

/** Ends quietly if the reader has gone. */
export async function toStandardOutput(pieces: AsyncIterable<Uint8Array | string>): Promise<void> {
  await pipeline(pieces, process.stdout, { end: false }).catch((error: unknown) => {
    if (systemCodeOf(error) !== "EPIPE") throw error;
  });
}

/** A name that an agent chose, on one line. */
export const oneLine = (name: string): string => (/[\p{Cc}"]/u.test(name) ? JSON.stringify(name) : name);
