import type { Component } from "../../agents/component.js";
import type { JsonSchema } from "../../core/turn.js";
import { type Reference, referenceIn } from "../../wire/components-config.js";
import { STEP_SCHEMAS, type StepConfig, type WorkflowConfig } from "../../wire/components-steps.js";
import type { Step, StepContext } from "../workflow/steps.js";
import { Workflow } from "../workflow/workflow.js";
import type { Naming } from "./agents.js";
import { misfit, readPart } from "./fields.js";
import { type Registered, registered } from "./registry.js";

/** `work` is the most runs and steps that it can come to. */
export interface Built<Part = Component> {
  part: Part;
  work: number;
}

/** What building one config needs from outside it. `field` is where in the config the thing stands. */
export interface Surroundings {
  registry: Registered;
  /** The characters that placeholders have stood for. An attempt has one count, for all of its members. */
  filled: { characters: number };
  member(reference: Reference, field: string): Promise<Built>;
  checkOutput(schema: JsonSchema | undefined, field: string): Promise<void>;
}

const KINDS = Object.keys(STEP_SCHEMAS) as (keyof typeof STEP_SCHEMAS)[];
const PLACEHOLDER = /\{\{(input|previous|steps\.[^{}]+)\}\}/g;
/** Each may stand for a whole answer, so a short text could otherwise fill the server's memory. */
const MAX_PLACEHOLDERS = 16;
/** So could many texts, since parallel steps fill theirs at once. */
const MAX_FILLED_CHARACTERS = 16 * 2 ** 20;

const stepNameIn = (placeholder: string): string => placeholder.slice("steps.".length);

function textFor(what: string, context: StepContext): string {
  if (what === "input") return context.input;
  return (what === "previous" ? context.previous : context.steps[stepNameIn(what)])?.content ?? "";
}

function fill(text: string, context: StepContext, filled: Surroundings["filled"]): string {
  return text.replace(PLACEHOLDER, (_, what: string) => {
    const value = textFor(what, context);
    filled.characters += value.length;
    if (filled.characters <= MAX_FILLED_CHARACTERS) return value;
    throw new Error("the run's placeholders stand for over 16 MiB in all. Use fewer, or have steps hand on less.");
  });
}

/** Turns one config's steps into a workflow's. */
class StepBuilder {
  readonly #around: Surroundings;
  readonly #names = new Set<string>();
  /** The steps that texts name, with a field that does. */
  readonly #mentioned = new Map<string, string>();

  constructor(around: Surroundings) {
    this.#around = around;
  }

  async all({ steps }: WorkflowConfig): Promise<Built<Step[]>> {
    const built = await this.#list(steps, "config.steps");
    for (const [name, field] of this.#mentioned) {
      if (!this.#names.has(name)) throw misfit(field, `there is no step "${name}"`);
    }
    return built;
  }

  async #list(given: WorkflowConfig["steps"], field: string): Promise<Built<Step[]>> {
    const built: Built<Step[]> = { part: [], work: 0 };
    for (const [at, fields] of given.entries()) {
      const kind = KINDS.find((it) => it in fields);
      if (!kind) throw misfit(`${field}.${at}`, `a step needs one of ${KINDS.join(", ")}`);
      const { part, work } = await this.#step(readPart(STEP_SCHEMAS[kind], fields, `${field}.${at}`), `${field}.${at}`);
      built.part.push(part);
      built.work += work;
    }
    return built;
  }

  async #step(step: StepConfig, field: string): Promise<Built<Step>> {
    const { name } = step;
    const { registry } = this.#around;
    if (this.#names.has(name)) throw misfit(`${field}.name`, `another step is called "${name}"`);
    this.#names.add(name);
    if ("function" in step) {
      const entry = registered(registry, "functions", step.function, `${field}.function`);
      return { part: { name, ...(typeof entry === "function" ? { run: entry } : entry) }, work: 1 };
    }
    if ("approval" in step) {
      const approval = this.#text(step.approval, `${field}.approval`);
      return { part: { name, approval, onDenied: step.on_denied }, work: 1 };
    }
    if ("parallel" in step) {
      const { part: parallel, work } = await this.#list(step.parallel, `${field}.parallel`);
      return { part: { name, parallel }, work: 1 + work };
    }
    if ("loop" in step) {
      const { max_iterations: maxIterations } = step;
      const until = step.until ? registered(registry, "conditions", step.until, `${field}.until`) : undefined;
      const { part: loop, work } = await this.#list(step.loop, `${field}.loop`);
      return { part: { name, loop, maxIterations, until }, work: 1 + maxIterations * work };
    }
    if ("steps" in step) {
      const { part: steps, work } = await this.#list(step.steps, `${field}.steps`);
      if (!("if" in step)) return { part: { name, steps }, work: 1 + work };
      const condition = registered(registry, "conditions", step.if, `${field}.if`);
      const otherwise = step.else && (await this.#list(step.else, `${field}.else`));
      return {
        part: { name, if: condition, steps, else: otherwise?.part },
        work: 1 + Math.max(work, otherwise?.work ?? 0),
      };
    }
    const outputSchema = "output_schema" in step ? step.output_schema : undefined;
    await this.#around.checkOutput(outputSchema, field);
    const input = step.input === undefined ? undefined : this.#text(step.input, `${field}.input`);
    const { part: run, work } = await this.#around.member(referenceIn(step) as Reference, field);
    return { part: { name, run, input, session: step.session, outputSchema }, work };
  }

  #text(text: string, field: string): (context: StepContext) => string {
    const placeholders = [...text.matchAll(PLACEHOLDER)].map(([, what = ""]) => what);
    if (placeholders.length > MAX_PLACEHOLDERS) throw misfit(field, `has more than ${MAX_PLACEHOLDERS} placeholders`);
    for (const what of placeholders) if (what.startsWith("steps.")) this.#mentioned.set(stepNameIn(what), field);
    return (context) => fill(text, context, this.#around.filled);
  }
}

export async function buildWorkflow(naming: Naming, config: WorkflowConfig, around: Surroundings): Promise<Built> {
  const { part: steps, work } = await new StepBuilder(around).all(config);
  return { part: new Workflow({ ...naming, steps }), work: 1 + work };
}
