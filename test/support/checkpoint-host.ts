// Turns on real Postgres, with just enough of a run around them for checkpoints.

import { randomUUID } from "node:crypto";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import type { Checkpoint } from "../../src/checkpoint/checkpoint.js";
import { Checkpoints } from "../../src/checkpoint/checkpoints.js";
import { FileCheckpointStore } from "../../src/checkpoint/file-store.js";
import { TurnholdError } from "../../src/core/errors.js";
import type { Database } from "../../src/db/database.js";
import { publishCheckpoint } from "../../src/sessions/publish.js";
import { CONVERSATION, type Guest, startGuest, streamOf } from "./checkpoint-guest.js";

export const signal = new AbortController().signal;

export function newFileStore() {
  const parent = mkdtempSync(join(tmpdir(), "turnhold-store-"));
  onTestFinished(() => rmSync(parent, { recursive: true, force: true }));
  const dir = join(parent, "packs");
  const files = () =>
    readdirSync(parent, { recursive: true, encoding: "utf8" })
      .filter((name) => name.endsWith(".pack"))
      .map((name) => join(parent, name));
  return Object.assign(new FileCheckpointStore({ dir }), { dir, files });
}

export class TestSession {
  readonly id = randomUUID();
  checkpoints: Checkpoints;
  head: Checkpoint | undefined;
  #guest: Guest | undefined;
  #seq = 0;

  constructor(
    readonly db: Database,
    options = {},
  ) {
    this.checkpoints = new Checkpoints(db, options);
  }

  get guest() {
    this.#guest ??= startGuest();
    return this.#guest;
  }

  async create() {
    await this.db.query(
      "INSERT INTO sessions (id, component_type, component_id) VALUES ($1, 'agent', 'a') ON CONFLICT DO NOTHING",
      [this.id],
    );
  }

  async begin() {
    const runId = randomUUID();
    await this.create();
    await this.db.query(
      `INSERT INTO runs (id, session_id, lane_id, seq, status, request, attempt, keeps_events)
       VALUES ($1, $2, $1, $3, 'RUNNING', '{}', 1, false)`,
      [runId, this.id, ++this.#seq],
    );
    const write = (work) =>
      this.db.transaction(async (tx) => {
        await tx.query("SELECT FROM sessions WHERE id = $1 FOR NO KEY UPDATE", [this.id]);
        const live = await tx.query("SELECT FROM runs WHERE id = $1 AND status = 'RUNNING' FOR UPDATE", [runId]);
        if (live.length === 0) throw new TurnholdError("lease_lost", "The attempt has ended.");
        return work(tx);
      });
    return { runId, attempt: 1, sessionId: this.id, write };
  }

  end({ runId }, status = "ERROR", sql = this.db) {
    return sql.query("UPDATE runs SET status = $2, finished_at = now(), result = $3 WHERE id = $1", [
      runId,
      status,
      { metadata: {} },
    ]);
  }

  receive(bytes: Uint8Array, writer, conversation = CONVERSATION, keepsFiles = false) {
    const stream = streamOf(bytes);
    return this.checkpoints.receive({ stream, base: this.head, conversation, keepsFiles, writer, signal });
  }

  async commit(staged) {
    this.head = await staged.writer.write(async (tx) => {
      await this.end(staged.writer, "COMPLETED", tx);
      return publishCheckpoint(tx, { checkpoints: this.checkpoints, staged, kind: "turn" });
    });
    return staged;
  }

  async stage(script: string) {
    await this.guest.sh(script);
    await this.guest.say();
    return this.receive(await this.guest.capture(), await this.begin());
  }

  async turn(script: string) {
    return this.commit(await this.stage(script));
  }

  async open(id = this.head.id) {
    const checkpoint = await this.checkpoints.open(id, { sessionId: this.id }, signal);
    return { checkpoint, stream: this.checkpoints.read(checkpoint, signal) };
  }

  /** Moves to a new computer, and checks that it has the files that the old one had. */
  async goCold() {
    const fresh = startGuest();
    const { checkpoint, stream } = await this.open();
    await fresh.restore(stream);
    expect(await fresh.describe()).toBe(await this.guest.describe());
    await this.guest.stop();
    this.#guest = fresh;
    this.head = checkpoint;
  }

  /** What a checkpoint restores to. */
  async describe(id = this.head.id) {
    const fresh = startGuest();
    await fresh.restore((await this.open(id)).stream);
    return fresh.describe().finally(() => fresh.stop());
  }

  delete() {
    return this.db.query("DELETE FROM sessions WHERE id = $1", [this.id]);
  }
}

export async function rowCounts(db: Database) {
  const tables = ["checkpoints", "checkpoint_segments", "segments", "packs", "pack_bytes", "pack_reviews"];
  const [counts] = await db.query(`SELECT ${tables.map((table) => `(SELECT count(*) FROM ${table}) AS ${table}`)}`);
  return counts;
}
