import { z } from "zod";

/** An id that users choose. It becomes a key in Postgres and a label on a container, which rules out a few characters. */
export const idSchema = z
  .string()
  .min(1)
  .max(256)
  .refine((id) => !/[\p{Cc}\p{Cs}]/u.test(id), "must not contain control characters or unpaired surrogates");

/** A run's or a checkpoint's id as it is stored. Undefined for any other value, which Postgres would refuse. */
export const asUuid = (value: unknown): string | undefined => z.guid().safeParse(value).data?.toLowerCase();
