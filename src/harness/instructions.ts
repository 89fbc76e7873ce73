import { OUTPUTS_PATH, WORKSPACE_DIR } from "../core/layout.js";
import type { HarnessPlace } from "./harness.js";
import { offersServices, SERVICE_TOOLS } from "./service-tools.js";
import type { TurnRequest } from "./turn.js";

const MAX_NAMED_HOSTS = 100;

const COMPUTER_NOTE =
  `You work in an isolated computer. ${WORKSPACE_DIR} and your home directory last between turns, and files anywhere ` +
  `else, /tmp included, do not. The user sees only ${WORKSPACE_DIR}, so make your changes there, and not in a git ` +
  "worktree or a copy. You are not root: install tools into your home directory, as pip install and npm install -g " +
  "do. No process that you start in the shell outlives the turn, and nothing wakes you once it is over, so see the " +
  `results that you need before you finish. Files that you write under ${WORKSPACE_DIR}/${OUTPUTS_PATH} are handed to the user.`;

const SERVICES_NOTE =
  `Use ${SERVICE_TOOLS.start} for anything that should outlive your turn, such as a dev server that the user is to see. ` +
  "A service runs on across turns and is started again on a new computer, so do not start a second copy of one. " +
  `${SERVICE_TOOLS.log} shows how it is doing, and ${SERVICE_TOOLS.stop} ends it.`;

function networkNote(hosts: TurnRequest["allowedHosts"]): string {
  if (!hosts) return "The computer has a network.";
  const noWayRound = "No permission or escalation changes that. If you need another host, tell the user which.";
  if (hosts.length === 0) {
    return `The computer has no network: only localhost can be reached, so nothing can be downloaded. ${noWayRound}`;
  }
  const more = hosts.length > MAX_NAMED_HOSTS ? ` and ${hosts.length - MAX_NAMED_HOSTS} more` : "";
  return (
    "The computer has no network of its own. Besides localhost, it reaches only these hosts, through the HTTP(S) " +
    `proxy that its environment names: ${hosts.slice(0, MAX_NAMED_HOSTS).join(", ")}${more}. ${noWayRound}`
  );
}

const REPOSITORY_NOTE =
  "There is one exception: git reaches the workspace's own repository and its submodules, with no credentials of " +
  "yours. git fetch and git pull work. git push works only for refs that you have been allowed, and says so if not.";

export const NO_QUESTIONS =
  "Nobody can answer a question while you work. If you cannot go on without the user, ask in your final answer.";

/** What is added to a harness's own instructions. */
export function addedInstructions({ sandboxed }: HarnessPlace, request: TurnRequest): string {
  const { settings, allowedHosts, reachesRepository, questions } = request;
  const notes = sandboxed
    ? [
        COMPUTER_NOTE,
        offersServices(request) && SERVICES_NOTE,
        networkNote(allowedHosts),
        allowedHosts && reachesRepository && REPOSITORY_NOTE,
      ]
    : [];
  return [...notes, !questions && NO_QUESTIONS, settings.instructions].filter(Boolean).join("\n\n");
}
