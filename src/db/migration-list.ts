import { runs } from "./migrations/001-runs.js";
import { computers } from "./migrations/002-computers.js";
import { checkpoints } from "./migrations/003-checkpoints.js";
import { components } from "./migrations/004-components.js";
import { reads } from "./migrations/005-reads.js";
import { savepoints } from "./migrations/006-savepoints.js";
import { upgrades } from "./migrations/007-upgrades.js";
import { steers } from "./migrations/008-steers.js";
import { bases } from "./migrations/009-bases.js";
import { environments } from "./migrations/010-environments.js";
import { services } from "./migrations/011-services.js";
import { awake } from "./migrations/012-awake.js";
import { previews } from "./migrations/013-previews.js";
import { peers } from "./migrations/014-peers.js";
import { draftEdits } from "./migrations/015-draft-edits.js";

export interface Migration {
  sql: string;
  /** The oldest version whose code may go on working once this has run. docs/compatibility.md says what that takes. */
  oldestVersion: number;
}

/** Forward only. A released migration is never edited: add the next one. */
export const MIGRATIONS: readonly Migration[] = [
  { sql: runs, oldestVersion: 1 },
  { sql: computers, oldestVersion: 2 },
  { sql: checkpoints, oldestVersion: 3 },
  { sql: components, oldestVersion: 4 },
  { sql: reads, oldestVersion: 5 },
  { sql: savepoints, oldestVersion: 6 },
  { sql: upgrades, oldestVersion: 7 },
  { sql: steers, oldestVersion: 8 },
  { sql: bases, oldestVersion: 9 },
  { sql: environments, oldestVersion: 10 },
  { sql: services, oldestVersion: 11 },
  { sql: awake, oldestVersion: 12 },
  { sql: previews, oldestVersion: 13 },
  { sql: peers, oldestVersion: 14 },
  { sql: draftEdits, oldestVersion: 15 },
];

export const SCHEMA_VERSION = MIGRATIONS.length;
