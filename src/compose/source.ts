import type { Component } from "../agents/component.js";
import type { PostgresDb } from "../agents/postgres-db.js";
import type { Origin } from "../agents/runner.js";
import type { ComponentType } from "../core/run.js";
import type { ComponentInfo } from "../wire/discovery.js";

/**
 * What a server can be given: a component, or something that builds one for each run.
 *
 * @example
 * const agents: Servable<"agent">[] = [coder, new AgentFactory({ id: "f", factory: () => reviewer })];
 */
export interface Servable<Type extends ComponentType = ComponentType> {
  readonly type: Type;
  readonly id: string;
}

/** @internal Who asks for a component, as far as the server has verified it. */
export interface Asker {
  request: Request;
  admin: boolean;
  userId?: string | undefined;
  /** The only user whose things exist for this caller. */
  confinedTo?: string | undefined;
  /** Absent: every scope but the admin's. */
  scopes?: readonly string[] | undefined;
  claims?: Record<string, unknown> | undefined;
  /** Waits for room to load so many bytes of stored JSON. It is held until the request has been answered. */
  reserve?: ((storedBytes: number) => Promise<() => void>) | undefined;
}

/** @internal What a new run says of the component that it wants. `userId` is the run's: an admin may have named another's. */
export interface ComponentRequest extends Asker {
  sessionId: string;
  version?: number | undefined;
  factoryInput?: Record<string, unknown> | undefined;
}

/** @internal A run that has been claimed. */
export interface Claimed {
  type: ComponentType;
  id: string;
  scope: unknown;
  runId: string;
  sessionId: string;
  userId: string | undefined;
  signal: AbortSignal;
}

/** @internal Components that are not defined in code. What it builds runs under the id that was asked for, on the server's database. */
export interface ComponentSource {
  /** The keys that its runs are stamped with. Only a server with this source claims them. */
  readonly servedBy: readonly string[];
  /** Its own, for a server that is given none. */
  readonly db?: PostgresDb | undefined;
  /** Called once, by the server that it is given to, with all that the server's lists hold. */
  attach?(db: PostgresDb, defined: readonly Servable[]): void;
  /** With `ids`, it may leave out all others. */
  list(type: ComponentType, asker: Asker, ids?: string[]): Promise<ComponentInfo[]>;
  /** For all that is done to a run that exists. It builds nothing. */
  describe(type: ComponentType, id: string, asker: Asker): Promise<ComponentInfo | undefined>;
  /** For a submission. Undefined if the id is not one of its own. */
  open(
    type: ComponentType,
    id: string,
    opening: ComponentRequest,
  ): Promise<(Origin & { component: Component }) | undefined>;
  /** Builds the same component again from what `open` gave as `scope`. What it throws fails the run. */
  resolve(run: Claimed): Promise<Component>;
  /** As in `RunnerOptions`. */
  check?(): Promise<void>;
  watch?(): Promise<void>;
  tidy?(): Promise<void>;
}
