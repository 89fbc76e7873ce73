import { HARNESSES, type HarnessSettings } from "../harness/definitions.js";
import type { TurnRequest } from "../harness/turn.js";
import type { Attempt } from "../queue/attempt.js";
import { PLAN_INSTRUCTIONS } from "./plan.js";
import type { HarnessSetup } from "./sandboxed-agent.js";

/** The agent's settings, with what the run has chosen. */
function settingsFor({ claim, isPlanning }: Attempt, settings: HarnessSettings): HarnessSettings {
  const { model, effort, instructions: added } = claim.request.choices ?? {};
  const instructions = [settings.instructions, added, isPlanning && PLAN_INSTRUCTIONS].filter(Boolean).join("\n\n");
  return {
    ...settings,
    ...(model && { model }),
    ...(effort && { [HARNESSES[settings.kind].effort.setting]: effort }),
    ...(instructions && { instructions }),
  };
}

/** What the run and the agent ask of a harness, in a computer or on the host. */
export function harnessRequest(
  attempt: Attempt,
  { settings, tools, requireApproval: rule, questions }: HarnessSetup,
): Omit<TurnRequest, "access" | "providerTools"> {
  const { claim, report, isPlanning } = attempt;
  const hasRule = tools.mayNeedApproval || (Array.isArray(rule) ? rule.length > 0 : rule !== false);
  // The rule may have been dropped since the run paused. A denial must hold all the same.
  const wasAsked = claim.answers?.some(({ call }) => !call.questions && call.plan === undefined) ?? false;
  const { input: prompt, outputSchema } = claim.request;
  const request = {
    settings: settingsFor(attempt, settings),
    ...{ prompt, outputSchema, hostTools: tools.specs, approvals: hasRule || wasAsked },
    questions: questions || (claim.answers?.some(({ call }) => call.questions) ?? false),
    followsText: report.progress.text !== "",
    maxToolOutputBytes: report.policy.maxToolOutputBytes,
  };
  if (!isPlanning) return request;
  const hostTools = tools.specs.filter((spec) => !tools.changesThings(spec));
  return { ...request, hostTools, outputSchema: undefined, readOnly: true, withoutFilePrograms: true };
}
