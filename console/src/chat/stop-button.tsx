import { CircleStop } from "lucide-react";
import { type ReactNode, useRef } from "react";
import type { RunRef } from "../../../src/client/index.js";
import { type ComponentKey, runsOf } from "../api/catalog.js";
import { refresh } from "../api/sessions.js";
import { Button } from "../ui/buttons.js";
import { useShortcut } from "../ui/hooks.js";

/** Stops the run that it was drawn for. When the next takes its place, it takes no press for a moment. */
export function StopButton({ owner, run }: { owner: ComponentKey; run: RunRef }): ReactNode {
  const button = useRef<HTMLButtonElement>(null);
  useShortcut("mod+.", () => button.current?.click());
  const stop = (): Promise<void> =>
    runsOf(owner)
      .cancel(run)
      .then(() => refresh(run.session_id));
  return (
    <Button ref={button} icon={CircleStop} target={run.run_id} onClick={stop}>
      Stop
    </Button>
  );
}
