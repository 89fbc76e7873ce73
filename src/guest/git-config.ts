import { existsSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { FILTER_SCRIPT } from "../core/filter-script.js";
import type { GitIdentity } from "../core/git-identity.js";
import { GUEST_PROGRAM, RUNTIME_DIR, WORKSPACE_DIR } from "../core/layout.js";
import { type GitSetting, routeSettings } from "./git-routes.js";
import type { RemotesCall } from "./protocol/remotes.js";

/** Outside every area, so that no checkpoint holds it. */
const FILE = `${RUNTIME_DIR}/gitconfig`;

const DEFAULT_IDENTITY: GitIdentity = { name: "Agent", email: "agent@turnhold.invalid" };

const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;

const userSection = ({ name, email }: GitIdentity): string =>
  `[user]\n\tname = ${quoted(name)}\n\temail = ${quoted(email)}\n`;

/** Returns the path. */
function replace(path: string, text: string): string {
  // The agent may have left a link or a folder there.
  rmSync(path, { force: true, recursive: true });
  writeFileSync(path, text);
  return path;
}

/** For the file at `path`. Those that it includes are written beside it. */
export function settingsText(settings: GitSetting[], path: string): string {
  const lines = settings.map(([section, name, key, value], at) => {
    const text = typeof value === "string" ? value : replace(`${path}-${at}`, settingsText(value, `${path}-${at}`));
    return `[${section}${name && ` ${quoted(name)}`}]\n\t${key} = ${quoted(text)}\n`;
  });
  return lines.join("");
}

/** For LFS files that come with a later commit, or with a submodule, whose repository has no filter of its own. */
function lfsSettings(gatewayPort: number): GitSetting[] {
  const script = replace(`${RUNTIME_DIR}/git-filter`, FILTER_SCRIPT);
  const filter = ["clean", "smudge"].map((step): GitSetting => ["filter", "lfs", step, `sh ${script} lfs-${step} %f`]);
  return [
    ["turnhold", "", "lfs", `${process.argv0} ${GUEST_PROGRAM} lfs ${gatewayPort}`],
    ["includeIf", `gitdir:${WORKSPACE_DIR}/.git`, "path", filter],
    ["includeIf", `gitdir:${WORKSPACE_DIR}/.git/`, "path", filter],
  ];
}

/** The files that git would have taken for the system's. One that was built for another prefix looks below that. */
function imageFiles({ GIT_CONFIG_SYSTEM: named, PATH = "" }: NodeJS.ProcessEnv): string[] {
  if (named) return [named];
  const bin = PATH.split(":").find((dir) => dir.startsWith("/") && existsSync(join(dir, "git"))) ?? "/bin";
  return [...new Set(["/etc/gitconfig", join(dirname(bin), "etc/gitconfig")])];
}

/**
 * The computer's git settings. They stand in the place of the system's file, which they include, so `~/.gitconfig` and
 * a repository's own outrank them. Git reads the file anew for each command, so a change reaches a warm harness.
 */
export class GitConfig {
  readonly #included: string[];
  readonly #env: NodeJS.ProcessEnv;
  #identity: GitIdentity | undefined;
  #routes: GitSetting[] = [];

  /** Points `env` to the file. */
  constructor(env: NodeJS.ProcessEnv) {
    this.#env = env;
    this.#included = imageFiles(env);
    env.GIT_CONFIG_SYSTEM = FILE;
    this.write(undefined);
  }

  routeRemotes(call: RemotesCall, gatewayPort: number): void {
    const own = this.#env.no_proxy ?? this.#env.NO_PROXY;
    const routes = routeSettings(call, gatewayPort, { no_proxy: [own, call.noProxy].filter(Boolean).join() });
    this.#routes = [...routes, ...lfsSettings(gatewayPort)];
    this.write(this.#identity);
  }

  /** Of two values git takes the later: the image's identity outranks the default, and the operator's outranks both. */
  write(identity: GitIdentity | undefined): void {
    this.#identity = identity;
    const sections = [
      // A restore gives every file a new inode and ctime. Git would take each for changed, and read them all again.
      "[core]\n\ttrustctime = false\n\tcheckStat = minimal\n",
      userSection(DEFAULT_IDENTITY),
      ...this.#included.map((path) => `[include]\n\tpath = ${quoted(path)}\n`),
      identity ? userSection(identity) : "",
      settingsText(this.#routes, FILE),
    ];
    replace(FILE, sections.join(""));
  }
}
