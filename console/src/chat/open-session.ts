import { createContext, use } from "react";
import type { RunSummary, Session } from "../../../src/client/index.js";

interface SessionState {
  session: Session;
  runs: RunSummary[];
  /** A run or an upload is under way, which a change to the session would have to wait behind. */
  isBusy: boolean;
  /** Its turns have a sandbox. */
  hasFiles: boolean;
  /** The server would take a message from this caller. */
  maySend: boolean;
}

/** For the few parts of a turn that act on its session. As props, any change would draw every turn again. */
export const OpenSession = createContext<SessionState | undefined>(undefined);

export const useOpenSession = (): SessionState => use(OpenSession) as SessionState;
