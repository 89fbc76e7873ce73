import { TurnholdError } from "../../core/errors.js";

/** The URL that a command uses, if any, and the direct URL that goes with it. */
export function databaseUrls(
  { databaseDirectUrl }: { databaseDirectUrl?: string },
  url: string | undefined,
): { url?: string; directUrl?: string | undefined } {
  if (url) return { url, directUrl: databaseDirectUrl ?? process.env.DATABASE_DIRECT_URL };
  if (!databaseDirectUrl) return {};
  throw new TurnholdError(
    "invalid_settings",
    "--database-direct-url goes with the pooler's URL in DATABASE_URL. The embedded database needs neither.",
  );
}
