import { z } from "zod";
import { PACKAGE_CACHES } from "../../core/layout.js";

/** The caches that were emptied, and the limit that HOME had come near. */
export const evictionSchema = z.object({
  caches: z.array(z.enum(PACKAGE_CACHES)).max(PACKAGE_CACHES.length),
  limit: z.enum(["homeBytes", "maxHomeBytes", "maxHomeEntries"]),
});

export type Eviction = z.infer<typeof evictionSchema>;
