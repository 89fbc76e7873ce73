import type { WorkspaceProgress } from "../core/git.js";
import type { Report } from "./report.js";

const EVERY_MS = 1000;

/** Announces a step's progress once a second, so a step that takes less announces nothing. */
export function progressTo(report: Report): (progress: WorkspaceProgress) => void {
  let toldAt = performance.now();
  return (progress) => {
    if (performance.now() - toldAt < EVERY_MS) return;
    toldAt = performance.now();
    void report.announce({ type: "WorkspaceProgress", ...progress });
  };
}
