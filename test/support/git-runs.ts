import { mkdirSync } from "node:fs";
import { collect, completed, sandboxed } from "./agents.js";
import { commit, git, newRepository, serveRepository } from "./git.js";
import { localSandbox } from "./sandboxes.js";

const TOKEN = "made-up-git-canary-90be14";
export const BOT = { name: "Bot", email: "bot@example.com" };

/** Ten numbered lines, with some of them replaced. */
export const lines = (changed = {}) =>
  `${Array.from({ length: 10 }, (_, at) => changed[at] ?? `line ${at}`).join("\n")}\n`;

/** A session on an authenticated server's repository, whose `trunk` has the files `a` and `b`. */
export async function sessionOnRepository({
  kind = "claude",
  sandbox = localSandbox(),
  dir = newRepository({ a: lines(), b: lines(), ".gitignore": "*.log\n" }),
  workspace = {},
  workspaces = {},
  intercept = undefined,
  ...options
} = {}) {
  const server = await serveRepository(dir, TOKEN, { intercept });
  const made = await sandboxed(kind, sandbox, {
    gitIdentity: BOT,
    workspaces: { gitToken: () => TOKEN, ...workspaces },
    ...options,
  });
  const session = made.agent.session("s1");
  /** Begins the session with a turn that runs the script. */
  const start = (script = "true") => made.turn(`$ ${script}`, { workspace: { repository: server.url, ...workspace } });
  const write = async (files, to = session) =>
    completed(await to.upload(Object.entries(files).map(([path, content]) => ({ path, content }))));
  /** What a turn's script prints. */
  const sh = async (script) => (await made.turn(`$ ${script}`)).tools.at(-1).result.trim();
  const changed = async (of = session) => (await collect(of.changes())).map(({ path }) => path);
  /** The lines that the session's diff adds and removes. */
  const diffLines = async (of = session) => (await of.diff().text()).match(/^[-+](?![-+]{2}).*/gm) ?? [];
  /** Somebody else's commit on a branch of the server. */
  const commitOn = (branch, files) => {
    git(dir, ["checkout", "-q", branch]);
    const id = commit(dir, files);
    git(dir, ["checkout", "-q", "trunk"]);
    return id;
  };
  const onServer = (...args) => git(dir, args);
  return { ...made, ...server, dir, session, start, write, sh, changed, diffLines, commitOn, onServer };
}

/** Adds `count` empty commits to the checked-out branch. */
export function addCommits(dir, count) {
  const [ref, head] = [git(dir, ["symbolic-ref", "HEAD"]), git(dir, ["rev-parse", "HEAD"])];
  const since = Number(git(dir, ["log", "-1", "--format=%ct"]));
  const commits = Array.from(
    { length: count },
    (_, at) =>
      `commit ${ref}\ncommitter T <t@example.com> ${since + at + 1} +0000\ndata 0\n${at ? "" : `from ${head}\n`}`,
  );
  git(dir, ["fast-import", "--quiet"], commits.join(""));
}

export function emptyRepository(dir) {
  mkdirSync(dir);
  git(dir, ["init", "-qb", "trunk"]);
  return dir;
}
