import { HOME_DIR } from "../../core/layout.js";

/** Without HOME's folders: a program there is the agent's own, and may be only half restored. */
export const SYSTEM_PATH: string = (process.env.PATH ?? "/usr/bin:/bin")
  .split(":")
  .filter((dir) => !dir.startsWith(`${HOME_DIR}/`))
  .join(":");
