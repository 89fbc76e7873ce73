import { join } from "node:path";
import { hasCode } from "../../core/errors.js";
import { findPostgres } from "../../db/embedded/binaries.js";
import { clusterVersion } from "../../db/embedded/cluster.js";
import { HARNESS_KINDS, HARNESSES, type HarnessKind } from "../../harness/definitions.js";
import { findHarness } from "../../harness/installation.js";
import { condaPrefix, findProgram, findSystemProgram } from "./machine.js";

export type Need = "postgres" | "bubblewrap" | HarnessKind | "test-engine" | "test-programs" | "minio";

/** A system package, under the name that each installer knows it by. */
export interface SystemPackage {
  title: string;
  apt?: string;
  brew?: string;
  conda?: string;
}

export interface Missing {
  packages: SystemPackage[];
  harnesses: HarnessKind[];
}

/** Homebrew has no unversioned formula. */
const BREW_POSTGRES = 17;

export const BUBBLEWRAP: SystemPackage = { title: "bubblewrap", apt: "bubblewrap", conda: "bubblewrap" };

/** The tests' S3 server. Debian does not have it. */
export const MINIO: SystemPackage = { title: "MinIO", brew: "minio", conda: "minio-server" };

const CHROMIUM: SystemPackage = { title: "chromium", apt: "chromium" };

export function postgresPackage(major?: number): SystemPackage {
  return {
    title: major ? `Postgres ${major}` : "Postgres",
    apt: major ? `postgresql-${major}` : "postgresql",
    brew: `postgresql@${major ?? BREW_POSTGRES}`,
    conda: major ? `postgresql=${major}` : "postgresql",
  };
}

/** Each program that the tests' private Docker and Podman engines need, and its Debian package. */
const TEST_ENGINE = {
  // Docker's own packages bring dockerd too, and docker.io would remove them.
  dockerd: "docker.io",
  iptables: "iptables",
  ip: "iproute2",
  tini: "tini",
  debootstrap: "debootstrap",
  setpriv: "util-linux",
  ps: "procps",
  podman: "podman",
  runc: "runc",
  catatonit: "catatonit",
  slirp4netns: "slirp4netns",
};

/** What the tests run in a local sandbox, and some of it on the host too. */
const TEST_PROGRAMS = {
  git: "git",
  "git-lfs": "git-lfs",
  curl: "curl",
  openssl: "openssl",
  pkill: "procps",
  pip3: "python3-pip",
  mvn: "maven",
  pgbouncer: "pgbouncer",
};

function missingPostgres(dataDir: string | undefined): SystemPackage[] {
  const major = dataDir === undefined ? undefined : clusterVersion(dataDir);
  try {
    findPostgres(major);
    return [];
  } catch (error) {
    if (hasCode(error, "dependency_missing")) return [postgresPackage(major)];
    throw error;
  }
}

function missingAmong(programs: Record<string, string>): SystemPackage[] {
  return Object.entries(programs)
    .filter(([program]) => !findSystemProgram(program))
    .map(([, apt]) => ({ title: apt, apt }));
}

/** Which of `needs` are absent. A need that this platform has no way to meet is left to whatever uses it to explain. */
export function findMissing(needs: readonly Need[], dataDir?: string): Missing {
  const linux = process.platform === "linux";
  const packages: SystemPackage[] = [];
  if (needs.includes("postgres") && process.platform !== "win32") packages.push(...missingPostgres(dataDir));
  if (needs.includes("bubblewrap") && linux && !findProgram("bwrap", join(condaPrefix(), "bin"))) {
    packages.push(BUBBLEWRAP);
  }
  // Only root can start that engine.
  if (needs.includes("test-engine") && linux && process.geteuid?.() === 0) packages.push(...missingAmong(TEST_ENGINE));
  if (needs.includes("test-programs") && linux) {
    packages.push(...missingAmong(TEST_PROGRAMS), ...(findProgram("chromium") ? [] : [CHROMIUM]));
  }
  if (needs.includes("minio") && !findProgram("minio", join(condaPrefix(), "bin"))) packages.push(MINIO);
  const harnesses = HARNESS_KINDS.filter((kind) => needs.includes(kind) && !findHarness(HARNESSES[kind].package));
  return { packages, harnesses };
}
