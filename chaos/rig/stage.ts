import type { ComputerStatus } from "../../src/sandbox/provider.js";
import type { History } from "../history.js";
import type { Plan } from "../plan.js";
import type { Random } from "../random.js";
import type { Replicas } from "./replicas.js";
import type { Schema } from "./schema.js";
import type { Site } from "./site.js";

/** All that one campaign's clients, faults and audit act on. */
export interface Stage {
  plan: Plan;
  site: Site;
  dir: string;
  schema: Schema;
  replicas: Replicas;
  history: History;
  random: Random;
  signal: AbortSignal;
  /** This campaign's, and no others. */
  containers(): Promise<ComputerStatus[]>;
}
