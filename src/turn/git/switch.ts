import { type CommandOutcome, type ComputerGit, gitFailed } from "./computer-git.js";

/** Runs a command that writes files into the work tree. An LFS file that cannot be had does not fail it. */
export async function writeFiles(git: ComputerGit, args: string[]): Promise<CommandOutcome> {
  const outcome = await git.attempt(args);
  if (/\bLFS object\b|Error downloading/.test(outcome.complaint))
    git.turn.attempt.report.warn(`Some LFS files are left as their pointers: ${outcome.complaint}`);
  return outcome;
}

/** `git checkout`, with these flags. */
export async function switchTo(git: ComputerGit, commit: string, flags: string[]): Promise<void> {
  const { ok, complaint } = await writeFiles(git, ["checkout", "--quiet", ...flags, commit, "--"]);
  if (!ok) throw gitFailed("git checkout", complaint);
}
