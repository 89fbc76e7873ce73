import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import { Bot, type LucideIcon, Users, Workflow } from "lucide-react";
import type { AgentInfo, ComponentType, OfferedChoices, Runs, Session } from "../../../src/client/index.js";
import { may, mayAny } from "./caller.js";
import { client } from "./client.js";

export interface ComponentKey {
  type: ComponentType;
  id: string;
}

export interface Component extends ComponentKey {
  name: string;
  description: string | undefined;
  model: string | undefined;
  sandboxed: boolean;
  scripted: boolean;
  isFactory: boolean;
  /** The JSON Schema of what a factory is built from. */
  inputSchema: object | undefined;
  /** Unknown for what is built anew for each run. */
  limits: AgentInfo["limits"];
  choices: OfferedChoices | undefined;
  /** Its turns are known to read a message while they work. */
  steerable: boolean;
}

export const ICONS: Record<ComponentType, LucideIcon> = { agent: Bot, team: Users, workflow: Workflow };

/** How `turnhold serve` marks an agent that has no key. */
const SCRIPTED = "[scripted] ";

type Listed = Pick<
  AgentInfo,
  | "id"
  | "name"
  | "description"
  | "metadata"
  | "is_factory"
  | "factory_input_schema"
  | "limits"
  | "choices"
  | "steerable"
> &
  Partial<Pick<AgentInfo, "model">>;

async function listed(type: ComponentType, signal: AbortSignal): Promise<Component[]> {
  // A token may be for one kind only.
  const all: Listed[] = mayAny(`${type}s:read`) ? await client[`${type}s`]({ signal }) : [];
  return all.map(
    ({
      id,
      name,
      description,
      model,
      metadata,
      limits,
      is_factory,
      factory_input_schema: inputSchema,
      choices,
      steerable = false,
    }) => {
      const scripted = description?.startsWith(SCRIPTED) ?? false;
      return {
        ...{ type, id, name, scripted, inputSchema, limits, choices, steerable },
        description: scripted ? description?.slice(SCRIPTED.length) : description,
        isFactory: is_factory,
        model: model?.model,
        sandboxed: metadata.sandboxed,
      };
    },
  );
}

export function useCatalog(): UseQueryResult<Component[]> {
  return useQuery({
    queryKey: ["catalog"],
    staleTime: 60_000,
    async queryFn({ signal }) {
      const kinds = await Promise.all([listed("agent", signal), listed("team", signal), listed("workflow", signal)]);
      return kinds.flat();
    },
  });
}

export const nameOf = ({ type, id }: ComponentKey): string => `${type}/${id}`;

export function useComponent(key: ComponentKey | undefined): Component | undefined {
  return useCatalog().data?.find(({ type, id }) => type === key?.type && id === key.id);
}

/** A session that was created empty may have none yet. */
export function ownerOf(session: Session): ComponentKey | undefined {
  const id = session.agent_id ?? session.team_id ?? session.workflow_id;
  return id === undefined ? undefined : { type: session.session_type as ComponentType, id };
}

/** Whether the caller may send it messages and files, follow and stop its turns, and answer their approvals. */
export const mayRun = ({ type, id }: ComponentKey): boolean => may(`${type}s:run`, id);

export const mayRunAny = (): boolean => mayAny("agents:run") || mayAny("teams:run") || mayAny("workflows:run");

export const runsOf = ({ type, id }: ComponentKey): Runs => client[type](id);
