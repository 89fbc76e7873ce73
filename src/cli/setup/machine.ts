import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { cacheDir } from "../../core/folders.js";
import { SYSTEM_PATH } from "../../sandbox/environment.js";

/** All that decides how something is installed here, and who is asked. */
export interface Machine {
  platform: NodeJS.Platform;
  root: boolean;
  ci: boolean;
  terminal: boolean;
  maySudo: boolean;
  apt: boolean;
  /** The paths of these installers, where present. */
  brew: string | undefined;
  conda: string | undefined;
  condaPrefix: string;
  condaPrefixExists: boolean;
}

export const condaPrefix = (): string => join(cacheDir(), "conda");

export function inCi(): boolean {
  return !["", "0", "false"].includes((process.env.CI ?? "").toLowerCase());
}

export function findProgram(name: string, ...alsoIn: string[]): string | undefined {
  return findIn([...(process.env.PATH ?? "").split(delimiter), ...alsoIn], name);
}

/** Where a local sandbox looks. It does not see what pyenv, SDKMAN or conda has put on the host's PATH. */
export const findSystemProgram = (name: string): string | undefined => findIn(SYSTEM_PATH.split(":"), name);

function findIn(folders: string[], name: string): string | undefined {
  return folders
    .filter((folder) => isAbsolute(folder))
    .map((folder) => join(folder, name))
    .find((file) => existsSync(file));
}

function maySudo(): boolean {
  if (!findProgram("sudo")) return false;
  if (inCi()) return spawnSync("sudo", ["-n", "true"]).status === 0;
  // Judged by group: trying sudo without the right to it is reported to the administrator.
  const groups = (spawnSync("id", ["-Gn"], { encoding: "utf8" }).stdout ?? "").trim().split(" ");
  return groups.some((group) => ["sudo", "wheel", "admin", "google-sudoers"].includes(group));
}

function findConda(): string | undefined {
  // After a shell's activation hook these are functions, and only a variable gives the program.
  const named = [process.env.MAMBA_EXE, process.env.CONDA_EXE].filter((file) => file && existsSync(file));
  return [findProgram("micromamba"), findProgram("mamba"), ...named, findProgram("conda")].find(Boolean);
}

export function thisMachine(): Machine {
  const root = process.geteuid?.() === 0;
  return {
    platform: process.platform,
    root,
    ci: inCi(),
    terminal: Boolean(process.stdin.isTTY && process.stderr.isTTY),
    maySudo: !root && maySudo(),
    apt: process.platform === "linux" && findProgram("apt-get") !== undefined,
    brew: findProgram("brew", ...(process.platform === "darwin" ? ["/opt/homebrew/bin", "/usr/local/bin"] : [])),
    conda: findConda(),
    condaPrefix: condaPrefix(),
    condaPrefixExists: existsSync(join(condaPrefix(), "conda-meta")),
  };
}
