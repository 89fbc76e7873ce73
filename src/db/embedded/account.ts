import { spawnSync } from "node:child_process";
import { TurnholdError } from "../../core/errors.js";

export interface SystemAccount {
  uid: number;
  gid: number;
}

export const isRoot = (): boolean => process.geteuid?.() === 0;

function idOf(name: string, flag: "-u" | "-g"): number {
  const env = { PATH: `/usr/bin:/bin:${process.env.PATH ?? ""}` };
  return Number.parseInt(spawnSync("id", [flag, name], { env, encoding: "utf8" }).stdout, 10);
}

/** Whom Postgres runs as, since it refuses to run as root. Undefined for any other user: it then runs as that user. */
export function serverAccount(): SystemAccount | undefined {
  if (!isRoot()) return undefined;
  if (process.platform === "linux") {
    for (const name of ["postgres", "nobody"]) {
      const uid = idOf(name, "-u");
      if (uid > 0) return { uid, gid: idOf(name, "-g") };
    }
  }
  throw rootRefused("there is no account to run it as");
}

export function rootRefused(reason: string): TurnholdError {
  return new TurnholdError(
    "database_unavailable",
    `Postgres does not run as root, and ${reason}. Run turnhold as another user, or set DATABASE_URL.`,
  );
}
