import { Check, GitCommitHorizontal, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { plural, shortCommit } from "../ui/format.js";

const MAX_LISTED = 50;

/** What a push or a sync came to, in one line. */
export function gitOutcomeOf({ status, push, sync }: RunSummary): string | undefined {
  if (status !== "COMPLETED") return sync && `Conflicts in ${plural(sync.conflicts.length, "file")}`;
  if (push) return `${push.branch} ${push.changed ? "is now" : "was already"} at ${shortCommit(push.commit)}`;
  if (!sync) return undefined;
  const left = sync.conflicts.length > 0 ? `, with conflicts left in ${plural(sync.conflicts.length, "file")}` : "";
  return `Up to date with ${sync.ref} at ${shortCommit(sync.commit)}${left}`;
}

/** The result of a push or a sync, and the files that a sync could not merge, whether it kept them or failed. */
export function GitResult({ run }: { run: RunSummary }): ReactNode {
  const outcome = gitOutcomeOf(run);
  const conflicts = run.sync?.conflicts ?? [];
  const Icon = conflicts.length > 0 ? TriangleAlert : run.push?.changed ? GitCommitHorizontal : Check;
  return (
    <>
      {outcome && (
        <p className={conflicts.length > 0 ? "note warning" : "note"}>
          <Icon aria-hidden /> {outcome}
        </p>
      )}
      {conflicts.length > 0 && (
        <ul className="conflicts" aria-label="Conflicting files">
          {conflicts.slice(0, MAX_LISTED).map((path) => (
            <li key={path}>
              <code>{path}</code>
            </li>
          ))}
          {conflicts.length > MAX_LISTED && <li>and {plural(conflicts.length - MAX_LISTED, "more file")}</li>}
        </ul>
      )}
    </>
  );
}
