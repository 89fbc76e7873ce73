import { CircleStop } from "lucide-react";
import { type ReactNode, useRef } from "react";
import type { RunSummary } from "../../../src/client/index.js";
import { type ComponentKey, runsOf, useComponent } from "../api/catalog.js";
import { refresh } from "../api/sessions.js";
import { Button } from "../ui/buttons.js";
import { useShortcut } from "../ui/hooks.js";
import { useOpenSession } from "./open-session.js";

/** What Stop does to a run, and whether it commits anything that the user may prefer to discard. */
function useEffectOfStop(owner: ComponentKey, run: RunSummary): { title: string; keeps?: boolean } {
  const component = useComponent(owner);
  const { hasFiles } = useOpenSession();
  if (run.kind !== "turn") return { title: "Cancel it, and leave the session as it is" };
  if (owner.type !== "agent") {
    const parts = owner.type === "team" ? "Members" : "Steps";
    return { title: `Stop the ${owner.type}. ${parts} that have a sandbox keep their work, in their own sessions` };
  }
  if (hasFiles) return { title: "Stop the turn, and keep its work so far", keeps: true };
  // What a factory builds is not known before it has run.
  if (!component || component.isFactory) return { title: "Stop the turn" };
  return { title: "Cancel the turn. This agent has no sandbox, so what it has done is neither saved nor undone" };
}

/** Stops the run that it was drawn for. When the next takes its place, it takes no press for a moment. */
export function StopButton({ owner, run }: { owner: ComponentKey; run: RunSummary }): ReactNode {
  const button = useRef<HTMLButtonElement>(null);
  useShortcut("mod+.", () => button.current?.click());
  const { title, keeps } = useEffectOfStop(owner, run);
  const stop = (how: "interrupt" | "cancel"): Promise<void> =>
    runsOf(owner)
      [how](run)
      .then(() => refresh(run.session_id));
  return (
    <>
      {keeps && (
        <Button
          kind="quiet"
          target={run.run_id}
          title="Stop the turn, and leave the session as it was before it"
          onClick={() => stop("cancel")}
        >
          Stop and discard
        </Button>
      )}
      <Button ref={button} icon={CircleStop} target={run.run_id} title={title} onClick={() => stop("interrupt")}>
        Stop
      </Button>
    </>
  );
}
