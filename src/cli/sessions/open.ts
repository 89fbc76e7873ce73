import { agentOptionsSchema } from "../../agents/agent-options.js";
import type { PostgresDb } from "../../agents/postgres-db.js";
import { Runner } from "../../agents/runner.js";
import { AgentSession } from "../../agents/session.js";
import { Checkpoints } from "../../checkpoint/checkpoints.js";
import { TurnholdError } from "../../core/errors.js";
import type { Database } from "../../db/database.js";
import { findSession, type Session } from "../../sessions/records.js";
import { runIdAt } from "../../sessions/run-list.js";
import { rewindSession } from "../../turn/operations.js";
import { type DatabaseFlags, withExistingDatabase } from "../database.js";
import { type TurnNamer, turnNamer } from "./turns.js";

export interface Opened {
  db: Database;
  checkpoints: Checkpoints;
  record: Session;
  session: AgentSession;
  /** Stands in for the session's agent, whose config this process does not have. It can only rewind. */
  runner: Runner;
  turn: TurnNamer;
}

function rewinder(agentId: string, db: PostgresDb, checkpoints: Checkpoints): Runner {
  return new Runner(agentId, agentOptionsSchema.parse({ db, strictPersistence: true }), {
    info: { framework: "external" },
    sandbox: { limits: checkpoints.limits, checkpoints: {}, hasCommitHook: false },
    contained: true,
    serial: true,
    async execute(attempt) {
      const { operation } = attempt.claim.request;
      if (operation?.kind === "rewind") return rewindSession(attempt, checkpoints, operation.checkpointId);
      throw new TurnholdError("lease_lost", "A process that can only rewind took this run.");
    },
  });
}

export function withSession(id: string, flags: DatabaseFlags, work: (opened: Opened) => Promise<void>): Promise<void> {
  return withExistingDatabase(flags, async (owner) => {
    const db = await owner.open();
    const record = await findSession(db, id);
    if (!record)
      throw new TurnholdError("session_not_found", `There is no session "${id}". List them: turnhold sessions`);
    const checkpoints = new Checkpoints(db, { opensFolders: true });
    const runner = rewinder(record.componentId ?? "", owner, checkpoints);
    const session = new AgentSession({ open: async () => ({ db, checkpoints }), runner: () => runner }, id);
    const turn = turnNamer(id, (index) => runIdAt(db, id, index));
    await work({ db, checkpoints, record, session, runner, turn });
  });
}
