import { adjust, type Place } from "../shell/place.js";
import { useMedia } from "../ui/hooks.js";
import { preference, Store, useStore } from "../ui/store.js";

/** As in workspace.css. On a narrower screen the workspace covers the chat, so it starts closed each time. */
const BESIDE = "(min-width: 1100px)";

const hiddenBeside = preference("workspace-hidden");
const covering = new Store(false);
addEventListener("hashchange", () => covering.set(false));

function setShown(shown: boolean): void {
  if (matchMedia(BESIDE).matches) hiddenBeside.set(shown ? "" : "yes");
  else covering.set(shown);
}

export function useWorkspaceShown(): [boolean, (shown: boolean) => void] {
  const [isHidden, isCovering] = [useStore(hiddenBeside), useStore(covering)];
  return [useMedia(BESIDE) ? !isHidden : isCovering, setShown];
}

export function showInWorkspace(what: Pick<Place, "tab" | "at" | "path" | "service">): void {
  adjust(what);
  setShown(true);
}
