import { Component } from "../../agents/component.js";
import { hasCode } from "../../core/errors.js";
import type { StoredComponent } from "../../wire/components.js";
import { agentConfigSchema, type Reference, referenceIn, teamConfigSchema } from "../../wire/components-config.js";
import { workflowConfigSchema } from "../../wire/components-steps.js";
import { buildAgent, buildTeam } from "./agents.js";
import { checkOutputSchema, misfit, readPart } from "./fields.js";
import type { Registered } from "./registry.js";
import { type Built, buildWorkflow, type Surroundings } from "./workflows.js";

/** One version of a stored component. */
export interface Blueprint {
  component: StoredComponent;
  version: number;
  config: Record<string, unknown>;
}

export interface Members {
  /** Throws an error that names `field` if there is none that `parent` may use. */
  find(reference: Reference, parent: StoredComponent, field: string): Promise<Component | Blueprint>;
}

const MAX_DEPTH = 8;
/** Each mention counts, so that a few small configs cannot name each other into a huge one. */
const MAX_MEMBERS = 100;
const MAX_MEMBER_BYTES = 2 * 2 ** 20;
const MAX_WORK = 1000;

/** Builds one stored component with all its members. To check a config is to build it, so the two cannot disagree. */
export class Assembly {
  readonly #registry: Registered;
  readonly #members: Members;
  readonly #filled = { characters: 0 };
  #mentions = 0;
  #memberBytes = 0;
  #checked: StoredComponent | undefined;

  constructor(registry: Registered, members: Members) {
    this.#registry = registry;
    this.#members = members;
  }

  /** Also compiles the config's own output schemas, which is too slow to repeat for every member of every run. */
  async check(blueprint: Omit<Blueprint, "version">): Promise<void> {
    this.#checked = blueprint.component;
    await this.build(blueprint);
  }

  /** What is wrong with the config is an `invalid_request` that names the field. */
  async build(blueprint: Omit<Blueprint, "version">, above: readonly string[] = []): Promise<Built> {
    const built = await this.#construct(blueprint, [...above, blueprint.component.id]).catch((error: unknown) => {
      throw hasCode(error, "invalid_settings") ? misfit("config", error.message) : error;
    });
    if (built.work <= MAX_WORK) return built;
    const remedy = "Lower a max_iterations or max_delegations, or split it up";
    throw misfit(
      "config",
      `one run could come to ${built.work} runs and steps, and ${MAX_WORK} is the most. ${remedy}`,
    );
  }

  async #construct({ component, config }: Omit<Blueprint, "version">, path: readonly string[]): Promise<Built> {
    const naming = { id: component.id, name: component.details.name, description: component.details.description };
    const around: Surroundings = {
      registry: this.#registry,
      filled: this.#filled,
      member: (reference, field) => this.#member(reference, field, component, path),
      checkOutput: async (schema, field) => {
        if (schema && component === this.#checked) await checkOutputSchema(schema, field);
      },
    };
    if (component.type === "agent") {
      const agent = readPart(agentConfigSchema, config, "config");
      await around.checkOutput(agent.output_schema, "config");
      return { part: buildAgent(naming, agent, this.#registry), work: 1 };
    }
    if (component.type === "workflow") {
      return buildWorkflow(naming, readPart(workflowConfigSchema, config, "config"), around);
    }
    const team = readPart(teamConfigSchema, config, "config");
    await around.checkOutput(team.output_schema, "config");
    const members: Built[] = [];
    for (const [at, given] of team.members.entries()) {
      members.push(await around.member(referenceIn(given) as Reference, `config.members.${at}`));
    }
    const parts = members.map(({ part }) => part);
    return {
      part: buildTeam(naming, team, parts, this.#registry),
      work: 1 + team.max_delegations * Math.max(...members.map(({ work }) => work)),
    };
  }

  async #member(reference: Reference, field: string, parent: StoredComponent, path: readonly string[]): Promise<Built> {
    const { type, id } = reference;
    if (path.includes(id)) throw misfit(field, `"${id}" would contain itself (${[...path, id].join(" > ")})`);
    if (path.length >= MAX_DEPTH) throw misfit(field, `components are nested more than ${MAX_DEPTH} deep`);
    if (++this.#mentions > MAX_MEMBERS) throw misfit(field, `there are more than ${MAX_MEMBERS} members in all`);
    const found = await this.#members.find(reference, parent, field);
    if (found instanceof Component) return { part: found, work: 1 };
    this.#memberBytes += Buffer.byteLength(JSON.stringify(found.config));
    if (this.#memberBytes > MAX_MEMBER_BYTES) throw misfit(field, "the members' configs are over 2 MiB in all");
    return this.build(found, path).catch((error: unknown) => {
      if (!hasCode(error, "invalid_request", "permission_denied")) throw error;
      throw misfit(field, `in version ${found.version} of the ${type} "${id}", ${error.message}`, error.code);
    });
  }
}
