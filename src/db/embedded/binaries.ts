import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, realpathSync } from "node:fs";
import { delimiter, dirname, isAbsolute, join } from "node:path";
import { systemCodeOf, TurnholdError } from "../../core/errors.js";
import { cacheDir } from "../../core/folders.js";
import { rootRefused, type SystemAccount, serverAccount } from "./account.js";

const OLDEST_POSTGRES = 14;

export interface PostgresBinaries {
  /** Holds `postgres` and `initdb`. */
  binDir: string;
  major: number;
}

/** Where packages keep versions that are not on the PATH: Debian, RHEL and SUSE, Alpine, Homebrew, Postgres.app. */
const VERSIONED: readonly (readonly [parent: string, name: RegExp, bin: string])[] = [
  ["/usr/lib/postgresql", /^\d+$/, "bin"],
  ["/usr", /^pgsql-\d+$/, "bin"],
  ["/usr/lib", /^postgresql\d+$/, "bin"],
  ["/usr/libexec", /^postgresql\d+$/, "."],
  ["/opt/homebrew/opt", /^postgresql(@\d+)?$/, "bin"],
  ["/usr/local/opt", /^postgresql(@\d+)?$/, "bin"],
  ["/home/linuxbrew/.linuxbrew/opt", /^postgresql(@\d+)?$/, "bin"],
  ["/Applications/Postgres.app/Contents/Versions", /^\d+$/, "bin"],
];

function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

/** The folders that may hold Postgres. `root` is prefixed to the system's. */
export function postgresFolders(root = "/"): string[] {
  const versioned = VERSIONED.flatMap(([parent, pattern, bin]) =>
    namesIn(join(root, parent))
      .filter((name) => pattern.test(name))
      .map((name) => join(root, parent, name, bin)),
  );
  const onPath = (process.env.PATH ?? "").split(delimiter).filter((folder) => isAbsolute(folder));
  return [...onPath, ...versioned, join(cacheDir(), "conda", "bin")];
}

/** Asks as the account that will run it: root can reach binaries in its home that this account cannot. */
function majorOf(binDir: string, account: SystemAccount | undefined): number {
  const options = { ...account, cwd: "/", env: {}, encoding: "utf8", timeout: 30_000 } as const;
  const { stdout, error } = spawnSync(join(binDir, "postgres"), ["--version"], options);
  if (account && ["EPERM", "EINVAL"].includes(systemCodeOf(error) ?? "")) {
    throw rootRefused("this root may not switch to another user");
  }
  return Number(/\(PostgreSQL\) (\d+)/.exec(stdout ?? "")?.[1] ?? 0);
}

/** Finds the binaries of one major version, or else the newest. Throws `dependency_missing`. */
export function findPostgres(major?: number, folders: readonly string[] = postgresFolders()): PostgresBinaries {
  const account = serverAccount();
  const binDirs = folders
    .map((folder) => join(folder, "postgres"))
    .filter((file) => existsSync(file))
    .map((file) => dirname(realpathSync(file)))
    .filter((binDir) => existsSync(join(binDir, "initdb")));
  const found = [...new Set(binDirs)].map((binDir) => ({ binDir, major: majorOf(binDir, account) }));
  const [best] = found
    .filter((each) => each.major >= OLDEST_POSTGRES && each.major === (major ?? each.major))
    .sort((a, b) => b.major - a.major);
  if (best) return best;

  const seen = found.map((each) =>
    each.major
      ? `${each.major} in ${each.binDir}`
      : `one in ${each.binDir} that does not run${account ? ` as uid ${account.uid}` : ""}`,
  );
  const wanted = major ? `Postgres ${major}, which wrote its data` : `Postgres ${OLDEST_POSTGRES} or later`;
  const remedy = major ? `Install that version (turnhold setup installs the system's default)` : "Run: turnhold setup";
  throw new TurnholdError(
    "dependency_missing",
    `The embedded database needs ${wanted}; found ${seen.join(", ") || "none"}. ${remedy}, or set DATABASE_URL.`,
  );
}
