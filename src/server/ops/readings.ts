import type { Service } from "../../compose/service.js";
import { abortable } from "../../core/abort.js";
import { SCHEMA_VERSION, schemaIs } from "../../db/migrate.js";
import { jobStats } from "../../queue/jobs.js";
import type { QueueReading } from "./metrics.js";

const READ_TIMEOUT_MS = 3000;

/**
 * Asks the database one question at a time, and gives undefined if it fails or is slow. Callers share the question
 * that is under way: /ready needs no key, and must not be a way to take every connection.
 */
function reading<Value>(read: () => Promise<Value>): () => Promise<Value | undefined> {
  let underWay: Promise<Value | undefined> | undefined;
  return () => {
    underWay ??= abortable(read(), AbortSignal.timeout(READ_TIMEOUT_MS))
      .catch(() => undefined)
      .finally(() => {
        underWay = undefined;
      });
    return underWay;
  };
}

/** Whether the database answers, with the schema that this process opened, at the version that it knows. */
export function schemaReading(service: Service): () => Promise<boolean | undefined> {
  return reading(async () => {
    const db = await service.db.open();
    return schemaIs(db, { version: SCHEMA_VERSION, namespace: db.namespace });
  });
}

export function queueReading(service: Service): () => Promise<QueueReading | undefined> {
  return reading(async () => {
    const { counts, oldestQueuedAgeSeconds } = await jobStats(await service.db.open());
    return {
      queued: counts.PENDING ?? 0,
      paused: counts.PAUSED ?? 0,
      oldestQueuedAgeSeconds: oldestQueuedAgeSeconds ?? 0,
    };
  });
}
