import { TurnholdError } from "../../core/errors.js";
import type { StepInfo, StepResult } from "../../core/step.js";
import { readAttachments } from "../../queue/attachments.js";
import type { Attempt } from "../../queue/attempt.js";
import type { StepContext } from "./steps.js";

/** What a step comes to, before it is given its name. */
export type StepAnswer = Partial<Omit<StepResult, keyof StepInfo>> & Pick<StepResult, "content">;

/** Where an attempt stands: in which step, and after what. */
export interface Position {
  within: StepInfo | undefined;
  previous: Pick<StepResult, "content" | "output">;
  /** By name. A parallel branch has a copy. */
  results: Map<string, StepResult>;
}

export function infoAt({ within }: Position, name: string, kind: StepInfo["kind"], index: number): StepInfo {
  const id = within ? `${within.id}/${name}` : name;
  return {
    id,
    name,
    kind,
    index,
    parentId: within?.id,
    iteration: kind === "iteration" ? index + 1 : within?.iteration,
  };
}

/** What a step hands on when it has nothing of its own to say. */
export function passedOn({ previous: { content, output } }: Position): Position["previous"] {
  return { content, output };
}

/** Results are copied, so that a step that changes one cannot make a replay differ. */
export function contextAt(attempt: Attempt, at: Position, signal: AbortSignal): StepContext {
  const { agentId: workflowId, metadata, ...ids } = attempt.context;
  const { runId, request } = attempt.claim;
  const results = new Map(at.results);
  let steps: StepContext["steps"] | undefined;
  return {
    ...ids,
    workflowId,
    metadata: structuredClone(metadata),
    signal,
    input: request.input,
    previous: structuredClone(passedOn(at)),
    iteration: at.within?.iteration,
    get steps() {
      steps ??= Object.setPrototypeOf(structuredClone(Object.fromEntries(results)), null) as StepContext["steps"];
      return steps;
    },
    step<Output>(name: string) {
      const result = results.get(name);
      if (result) return structuredClone(result) as StepResult<Output>;
      const finished = [...results.keys()].join(", ") || "none";
      throw new TurnholdError(
        "invalid_request",
        `No step "${name}" has finished before this one. Those that have: ${finished}.`,
      );
    },
    attachments: async () =>
      (await readAttachments(attempt.db, runId, request.attachments)).map(({ sizeBytes: _, ...file }) => file),
  };
}
