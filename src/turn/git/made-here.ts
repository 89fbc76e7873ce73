import { toLatin1 } from "../../guest/protocol/entries.js";
import type { ComputerGit } from "./computer-git.js";

const MAX_LOG_ENTRIES = 20_000;
/** Entries of a reflog by which a commit's content came to be here. A rebase that only moves a commit is not among them. */
const MADE_HERE = /^(commit|cherry-pick|revert|am\b|[^:]*\((fixup|squash)\))/;

/** A format for `git log`, of what stays the same when a commit is rebased. It begins with the author's address. */
export const AUTHORSHIP = "%ae%x00%at%x00%s";

/** The commits that were made in this repository, under whatever name, each with its {@link AUTHORSHIP}. */
export async function madeIn(git: ComputerGit): Promise<Map<string, string>> {
  const args = ["log", "--walk-reflogs", `--max-count=${MAX_LOG_ENTRIES}`, `--format=%H %gs%x00${AUTHORSHIP}`, "--all"];
  const entries = [...((await git.ask(args)) ?? "").matchAll(/^(\w+) ([^\0\n]*)\0([^\n]*)/gm)];
  return new Map(entries.flatMap(([, id = "", how = "", key = ""]) => (MADE_HERE.test(how) ? [[id, key]] : [])));
}

/** Tells by its {@link AUTHORSHIP} whether a commit is the session's own: made here, or by an author with its email. */
export async function ownCommitTest(git: ComputerGit, emails: string[]): Promise<(authorship: string) => boolean> {
  const made = new Set((await madeIn(git)).values());
  const own = new Set(emails.map((email) => toLatin1(email).toLowerCase()));
  return (authorship) => made.has(authorship) || own.has(authorship.replace(/\0.*/s, "").toLowerCase());
}
