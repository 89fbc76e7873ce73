import type { Service } from "../../components/service.js";
import type { Waits } from "../http/waits.js";
import type { HttpSettings } from "../options.js";

/** What the routes work with. */
export interface RouteContext {
  service: Service;
  settings: HttpSettings;
  /** turnhold's own. */
  version: string;
  waits: Waits;
  isReady(): Promise<boolean>;
  metrics(): Promise<string>;
  onError(error: unknown): void;
}
