import { z } from "zod";
import { NO_LIMITS } from "./format/object.js";
import { POSTGRES, PostgresStore } from "./postgres-store.js";
import { CheckpointStore } from "./store.js";

const method = z.instanceof(Function, { error: "must be a method" });

const members = z.object({
  location: z
    .string("must be a string that names the place")
    .min(1, "must not be empty")
    // It would be asked for the packs that are in the database, and their rows would be collected as its own.
    .refine((location) => location !== POSTGRES, "is that of the default store. Choose another"),
  shared: z.boolean(),
  repeatablePut: z.boolean(),
  put: method,
  get: method,
  delete: method,
  check: method,
});

/** A store that a user has given. JavaScript does not hold a subclass to its abstract members. */
export const storeSchema = z
  .instanceof(CheckpointStore, {
    error: "must be a store, such as new FileCheckpointStore({ dir }), or of a class that extends CheckpointStore",
  })
  .superRefine((store, context) => {
    if (store instanceof PostgresStore) return;
    for (const { path, message } of members.safeParse(store).error?.issues ?? [])
      context.addIssue({ code: "custom", path, message });
  });

const upTo = (most = Number.MAX_SAFE_INTEGER): z.ZodInt => z.int().positive().max(most);

/** An agent's `checkpoints`, apart from the store. */
export const checkpointLimitsSchema = z.object({
  keep: upTo().default(50),
  maxBytes: upTo(NO_LIMITS.maxBytes).default(2 ** 31),
  maxEntries: upTo(NO_LIMITS.maxEntries).default(1_000_000),
  // Twice the default size of HOME, since each name of a hard link counts and package managers make many.
  maxHomeBytes: upTo(NO_LIMITS.maxBytes).default(2 ** 32),
  maxHomeEntries: upTo(NO_LIMITS.maxEntries).default(1_000_000),
  maxTotalOutputBytes: upTo().default(10 * 2 ** 30),
});
