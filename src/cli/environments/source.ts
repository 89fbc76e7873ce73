import type { WireEnvironment } from "../../wire/environments.js";

export interface EnvironmentQuery {
  agent?: string;
  limit: number;
  page?: number;
}

/** The database, or a server. Both answer with the wire's objects, so a command prints the same from either. */
export interface EnvironmentSource {
  list(query: EnvironmentQuery): Promise<WireEnvironment[]>;
  drop(environmentId: string): Promise<void>;
}
