import { randomKey } from "../ui/format.js";
import { keep, recall } from "../ui/store.js";
import { place, readPlace } from "./place.js";

// A visit is one user's time in one tab. A page cannot delete the tab's history, so each entry is marked with its
// visit, and is blanked when someone else comes to it.

/** Undefined until it is known who is here, and empty while nobody is. */
let current: string | undefined;

const markOfEntry = (): string | undefined => history.state?.visit;

function checkEntry(): void {
  if (current === undefined) return;
  if (markOfEntry() && markOfEntry() !== current) {
    history.replaceState(null, "", location.pathname);
    place.set(readPlace());
  } else if (current && !markOfEntry()) history.replaceState({ visit: current }, "");
}

place.subscribe(checkEntry);
// A link to the place that is shown takes the mark off its entry, with no hashchange.
addEventListener("popstate", checkEntry);

/** Takes the user's place out of the URL until they have signed in again. */
export function pauseVisit(): void {
  if (markOfEntry() === recall("sessionStorage", "visit")) keep("sessionStorage", "place", location.hash);
  current = "";
  checkEntry();
}

/** Goes on with the tab's visit if it is this user's, and otherwise begins one. */
export function resumeVisit(user: string): void {
  const isSame = recall("sessionStorage", "user") === user;
  const paused = recall("sessionStorage", "place");
  current = (isSame && recall("sessionStorage", "visit")) || randomKey();
  keep("sessionStorage", "user", user);
  keep("sessionStorage", "visit", current);
  keep("sessionStorage", "place", "");
  // A link that was opened in the meantime comes first.
  if (isSame && paused && !location.hash) {
    history.replaceState(null, "", paused);
    place.set(readPlace());
  }
  checkEntry();
}
