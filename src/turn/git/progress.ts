import type { WorkspaceProgress } from "../../core/git.js";

export function progressIn(line: string): WorkspaceProgress | undefined {
  const [, message, percent] =
    /^(?:remote: )?([A-Z][a-z]+ (?:objects|deltas): +(?:(\d+)% \(\d+\/\d+\)|\d+))/.exec(line) ?? [];
  return message ? { stage: "fetch", message, ...(percent && { fraction: Number(percent) / 100 }) } : undefined;
}
