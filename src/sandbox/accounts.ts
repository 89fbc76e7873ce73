import { GUEST_UID, HOME_DIR } from "../core/layout.js";

/** Not `node`, as in Node's own images: `ps aux | grep node` would then list every process of the computer. */
export const GUEST_USER = "agent";

/** The guest's line in each file of /etc. Java, ssh and Codex take the home folder or the shell from there. */
export const GUEST_ACCOUNT = {
  passwd: `${GUEST_USER}:x:${GUEST_UID}:${GUEST_UID}::${HOME_DIR}:/bin/bash`,
  group: `${GUEST_USER}:x:${GUEST_UID}:`,
};
