import type { Service } from "../../compose/service.js";
import type { Sql } from "../../db/sql.js";
import type { BrowserPolicy } from "../access/browsers.js";
import type { Identify } from "../access/credentials.js";
import type { Allowances } from "../http/allowance.js";
import type { Waits } from "../http/waits.js";
import type { HttpSettings } from "../options.js";
import type { OutputLinks } from "./files/output-links.js";

/** What the routes work with. */
export interface RouteContext {
  service: Service;
  settings: HttpSettings;
  /** turnhold's own. */
  version: string;
  /** The service's database. A query rejects once that has been closed. */
  sql: Sql;
  browsers: BrowserPolicy;
  identify: Identify;
  waits: Waits;
  allowances: Allowances;
  links: OutputLinks;
  isReady(): Promise<boolean>;
  metrics(): Promise<string>;
  onError(error: unknown): void;
}
