import { z } from "zod";

/**
 * Folders of HOME that a package manager or compiler fills again by itself, and that nothing installed runs from.
 * Not `.m2`, `.yarn/berry` or the rest of `.cache`: those hold the only copy of some things, such as browsers.
 */
export const PACKAGE_CACHES = [
  ...[".npm/_cacache", ".cache/yarn", ".cache/pnpm", ".cache/node-gyp", ".bun/install/cache"],
  ...[".cache/pip", ".cache/uv", ".cache/pipenv", ".cache/pypoetry/cache", ".cache/pypoetry/artifacts"],
  ...[".cache/go-build", "go/pkg/mod", ".cargo/registry", ".gradle/caches", ".cache/composer", ".cache/ccache"],
] as const;

/** The caches that were emptied, and the limit that HOME had come near. */
export const evictionSchema = z.object({
  caches: z.array(z.enum(PACKAGE_CACHES)).max(PACKAGE_CACHES.length),
  limit: z.enum(["homeBytes", "maxHomeBytes", "maxHomeEntries"]),
});

export type Eviction = z.infer<typeof evictionSchema>;
