import type { Effort } from "../core/choices.js";
import type { Question } from "../core/questions.js";
import type { RequestedCall } from "../core/turn.js";
import type { Harness, HarnessPlace } from "./harness.js";
import type { HarnessPackage } from "./installation.js";
import type { SharedSettings } from "./settings.js";

/** The model APIs that the relay speaks. */
export type ModelApiName = "anthropic" | "openai";

/**
 * All that the rest of turnhold knows of a harness. Every process loads it, the guest too, so it imports its adapter
 * only when asked, and of its schemas only the types.
 */
export interface HarnessDefinition<Settings extends SharedSettings = SharedSettings, HostOptions = object> {
  title: string;
  /** Its place in lists. The CLI takes the first harness that there is a key for. */
  order: number;
  package: HarnessPackage;
  /** What discovery shows. */
  framework: string;
  modelProvider: string;

  api: ModelApiName;
  /** Where the operator's own key is, in order of preference. */
  keyVariables: readonly [string, ...string[]];
  urlVariable: string;
  /** How the variables begin that may hold a secret of the operator's. */
  secretPrefixes: readonly string[];
  /** `variable` is the one that the key came from, if any. */
  isOauthToken?(key: string, variable: string | undefined): boolean;

  /** `durable` ends the turn before a call that needs an approval, and any process goes on. `live` waits in its own. */
  pause: "durable" | "live";
  /** The setting that a run's `effort` replaces, and the values that it takes. */
  effort: { setting: string; levels: readonly Effort[] };
  /** What a call asks of the user, if it is one of the harness's tool for that. Its arguments may be anything. */
  questionsIn(call: RequestedCall): Question[] | undefined;
  /** The tool that runs a command, as events and approval rules name it. Its argument is `command`. */
  shellTool: string;
  /** Whether these settings let the model run any command in a computer, which starting a service amounts to. */
  mayStartServices(settings: Settings): boolean;
  /** The tools whose calls, as the events name them, last as long as a subagent works. */
  subagentTools: readonly string[];
  transcripts: {
    /** They lie `depth` folders below `folder`, in its state folder. */
    folder: string;
    depth: number;
    /** What one with its beginning holds, and what the line with a turn's prompt does. */
    start: string;
    prompt: RegExp;
    /** For a harness that may send a request before it has written what led to it: what marks each kind of line. */
    lines?: { request: string; message: string };
    /** Whether a line puts the steering message with this id in the conversation. */
    holdsSteer(line: Buffer, steerId: string): boolean;
    /** For one that may tell of a call's end before it has written the result: what marks a result's line. */
    result?: string;
  };
  /** The only other parts of its state folder that a checkpoint holds. Logins and shell snapshots lie outside them. */
  keptState: readonly string[];
  /** By the path of a folder below HOME, the names in it that no checkpoint may hold. */
  homeSecrets: Record<string, RegExp>;
  /** JSON files of HOME that hold a login, under these keys, among settings that must be kept, such as MCP servers. */
  homeLogins?: { files: readonly string[]; keys: readonly string[] };

  /** What the CLI's agent needs in order to edit files on the host, where nobody is there to approve that. */
  unattended?: Settings;
  /** Loads what the first turn would otherwise wait for. */
  preload?(): Promise<void>;
  adapter(place: HarnessPlace, hostOptions?: HostOptions): Promise<Harness<Settings>>;
}
