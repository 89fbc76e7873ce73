import type { RunEvent } from "../../../src/client/index.js";
import { previewedBy } from "../chat/service-calls.js";
import { adjust, place } from "../shell/place.js";
import { showInWorkspace } from "../workspace/visibility.js";
import { refreshServices } from "./services.js";

export const showPreview = (service: string): void => showInWorkspace({ tab: "preview", service });

/** Turns to a service that the agent has started, unless the user is typing in the workspace. */
export function followServiceCalls(sessionId: string, events: RunEvent[], isReplay: boolean): void {
  const service = events
    .map((event) => (event.event === "ToolCallCompleted" ? previewedBy(event.tool) : undefined))
    .findLast(Boolean);
  const { sessionId: shown, tab } = place.get();
  if (!service || shown !== sessionId) return;
  void refreshServices(sessionId);
  const isAtWork = tab === "terminal" || document.activeElement?.matches(".workspace :is(input, textarea, iframe)");
  if (isAtWork || (isReplay && tab) || document.querySelector("dialog[open]")) return;
  adjust({ tab: "preview", service });
}
