import { type UseQueryResult, useQuery } from "@tanstack/react-query";
import { Bot, type LucideIcon, Users, Workflow } from "lucide-react";
import {
  type AgentInfo,
  type ComponentType,
  type Runs,
  type Session,
  TurnholdError,
} from "../../../src/client/index.js";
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
  /** The JSON Schema of what a factory is built from. */
  inputSchema: object | undefined;
}

export const ICONS: Record<ComponentType, LucideIcon> = { agent: Bot, team: Users, workflow: Workflow };

/** How `turnhold serve` marks an agent that has no key. */
const SCRIPTED = "[scripted] ";

type Listed = Pick<AgentInfo, "id" | "name" | "description" | "metadata" | "factory_input_schema"> &
  Partial<Pick<AgentInfo, "model">>;

async function listed(type: ComponentType, list: Promise<Listed[]>): Promise<Component[]> {
  // A token may be for one kind only.
  const all = await list.catch((error) =>
    error instanceof TurnholdError && error.status === 403 ? [] : Promise.reject(error),
  );
  return all.map(({ id, name, description, model, metadata, factory_input_schema: inputSchema }) => {
    const scripted = description?.startsWith(SCRIPTED) ?? false;
    return {
      ...{ type, id, name, scripted, inputSchema },
      description: scripted ? description?.slice(SCRIPTED.length) : description,
      model: model?.model,
      sandboxed: metadata.sandboxed,
    };
  });
}

export function useCatalog(): UseQueryResult<Component[]> {
  return useQuery({
    queryKey: ["catalog"],
    staleTime: 60_000,
    async queryFn({ signal }) {
      const kinds = await Promise.all([
        listed("agent", client.agents({ signal })),
        listed("team", client.teams({ signal })),
        listed("workflow", client.workflows({ signal })),
      ]);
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

export const runsOf = ({ type, id }: ComponentKey): Runs => client[type](id);
