import type { WireEnvironment } from "../../wire/environments.js";
import { brief, note, print, printJson, printTable, shortCommit, shortSize } from "../terminal.js";

const ERROR_WIDTH = 300;

const toSeconds = (time: string | undefined): string => time?.replace(/\.\d+/, "") ?? "-";

export function printEnvironments(environments: WireEnvironment[], json: boolean | undefined): void {
  if (json) printJson(environments);
  else if (environments.length === 0) note("There are no environments. A run with --repo and --cache builds one.");
  else {
    printTable([
      ["ENVIRONMENT", "AGENT", "SCOPE", "STATUS", "COMMIT", "SIZE", "BUILT", "LAST USED", "REPOSITORY", "SET-UP"],
      ...environments.map((environment) => [
        environment.environment_id,
        environment.agent_id,
        environment.scope ?? (environment.user_id === undefined ? "-" : `user ${environment.user_id}`),
        environment.status,
        environment.commit ? shortCommit(environment.commit) : "-",
        environment.size_bytes === undefined ? "-" : shortSize(environment.size_bytes),
        toSeconds(environment.built_at),
        toSeconds(environment.used_at),
        [environment.repository, environment.ref].filter(Boolean).join(" at "),
        brief(environment.setup ?? "-", 40),
      ]),
    ]);
    for (const { environment_id, error_type, error = "" } of environments)
      if (error_type) print(`${environment_id} failed with ${error_type}: ${brief(error, ERROR_WIDTH)}`);
  }
}
