import { TurnholdError } from "../../core/errors.js";
import type { AgentClient, AgentClientFlags } from "../agent-client.js";
import { withAgentClient } from "../choose-agent.js";
import { repositoryOf } from "../inputs.js";
import { cancellable } from "../interrupt.js";
import { showBuild } from "../show-turn.js";
import { print, printJson, shortCommit } from "../terminal.js";

export interface PrepareFlags extends AgentClientFlags {
  repo: string;
  ref?: string;
  setup?: string;
  json?: boolean;
}

/** Resolves with the exit code. */
export async function prepareCommand({ repo, ref, setup, json, ...flags }: PrepareFlags): Promise<number> {
  const workspace = { repository: await repositoryOf(repo), ref, setup };
  const prepare = async (agent: AgentClient): Promise<number> => {
    const environment = await cancellable((signal) =>
      json ? agent.prepare(workspace, () => {}, signal) : showBuild((show) => agent.prepare(workspace, show, signal)),
    );
    const { environment_id: id, status, commit, error_type = "environment_not_found", error } = environment;
    if (status !== "ready") throw new TurnholdError(error_type, error ?? "The build was cancelled. Prepare it again.");
    if (json) printJson(environment);
    else print(`Environment ${id} is ready${commit ? `, at ${shortCommit(commit)}` : ""}.`);
    return 0;
  };
  return withAgentClient(flags, prepare, { warmSeconds: 0, callsModel: false });
}
