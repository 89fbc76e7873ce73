import { z } from "zod";
import { Component, isComponent, runnerOf } from "../../agents/component.js";
import { modelRunnerOptions } from "../../agents/model/agent.js";
import { type AgentOptions, parseModelOptions } from "../../agents/model/options.js";
import { TurnholdError } from "../../core/errors.js";
import { parse } from "../../core/parse.js";
import { delegationTo } from "./delegation.js";

/**
 * The options of an `Agent` are the leader's.
 *
 * @example
 * const options: TeamOptions = { id: "dev", db, model, members: [coder, reviewer], maxDelegations: 10 };
 */
export interface TeamOptions<Output = unknown> extends AgentOptions<Output> {
  /** Agents of any kind, teams or workflows. The leader chooses among them by `description`, so give each one. */
  members: readonly Component[];
  /** The most tasks that one run may hand out. The leader is told when it asks for more. Default 100. */
  maxDelegations?: number;
}

const maxDelegationsSchema = z.int().min(1).max(10_000).default(100);

const membersSchema = z
  .array(z.custom<Component>(isComponent, "must be an agent, a team or a workflow"))
  .min(1, "must not be empty")
  .refine((members) => new Set(members.map(({ id }) => id)).size === members.length, "must each have their own id");

/**
 * A model that leads: it hands tasks to its members, and answers with what they bring back. Each task is a run of the
 * member's, in a session that the member keeps for as long as the team's own.
 *
 * @example
 * const team = new Team({ id: "dev", db, model: anthropic("claude-sonnet-4-5"), members: [coder, reviewer] });
 * const run = await team.run("Fix the failing test, and have the fix reviewed", { sessionId });
 */
export class Team<Output = unknown> extends Component<Output, "team"> {
  constructor(options: TeamOptions<Output>) {
    const { members: given, maxDelegations, ...leader } = { ...options };
    const setup = parseModelOptions(leader, "Team");
    const members = parse(membersSchema, given, "invalid_settings", "Team: members");
    const most = parse(maxDelegationsSchema, maxDelegations, "invalid_settings", "Team: maxDelegations");
    const delegation = delegationTo(members, most, () => runnerOf(this).db);
    const { name } = delegation.spec;
    if (setup.tools.specs.some((spec) => spec.name === name))
      throw new TurnholdError("invalid_settings", `Team: the leader already has a tool "${name}". Rename yours.`);
    super("team", setup.base, { ...modelRunnerOptions(setup, delegation), members: members.map(runnerOf) });
  }
}
