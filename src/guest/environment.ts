import { SCRATCH_DIR } from "../core/layout.js";

/** The variables of `under` and `over`. The second's values win, but Java gets the options of both. */
export function mergeEnvironments(under: NodeJS.ProcessEnv = {}, over: NodeJS.ProcessEnv = {}): NodeJS.ProcessEnv {
  const both = under.JAVA_TOOL_OPTIONS && over.JAVA_TOOL_OPTIONS;
  return { ...under, ...over, ...(both && { JAVA_TOOL_OPTIONS: `${under.JAVA_TOOL_OPTIONS} ${both}` }) };
}

/** npm would write a log and the time of its update check into HOME at each start, and each would be an edit. */
const LEAVE_HOME_ALONE = { NPM_CONFIG_LOGS_DIR: `${SCRATCH_DIR}/npm-logs`, NPM_CONFIG_UPDATE_NOTIFIER: "false" };

/** The environment of a service or a terminal. */
export function keptEnvironment(added: NodeJS.ProcessEnv = {}): NodeJS.ProcessEnv {
  return { ...LEAVE_HOME_ALONE, ...mergeEnvironments(process.env, added) };
}
