import { readFileSync, realpathSync, statSync } from "node:fs";
import { createRequire, register } from "node:module";
import { extname, join, resolve } from "node:path";
import { messageOf, TurnholdError } from "../core/errors.js";
import { packageDir } from "../core/folders.js";
import { AgentServer, type AgentServerOptions } from "../server/agent-server.js";

const EXTENSIONS = [".ts", ".mts", ".cts", ".js", ".mjs", ".cjs"];
const LISTS = ["agents", "teams", "workflows", "registry"];
const EXAMPLE = "export default { db, agents: [agent] };";

function invalid(message: string, cause?: unknown): TurnholdError {
  return new TurnholdError("invalid_settings", message, { cause });
}

/** Every entry point of this very copy of turnhold, whose classes are the ones that the server checks for. */
async function ownModules(): Promise<Record<string, unknown>> {
  const { exports } = JSON.parse(readFileSync(join(packageDir(), "package.json"), "utf8")) as { exports: object };
  const names = Object.keys(exports)
    .filter((entry) => !entry.endsWith(".json"))
    .map((entry) => `turnhold${entry.slice(1)}`);
  return Object.fromEntries(await Promise.all(names.map(async (name) => [name, await import(name)])));
}

/** jiti leaves a config's plain ES modules to Node, which would give them the project's own copy, if it has another. */
function overrideOtherCopy(file: string): void {
  try {
    const theirs = createRequire(file).resolve("turnhold/package.json");
    if (theirs === realpathSync(join(packageDir(), "package.json"))) return;
  } catch {
    return;
  }
  const hook = `export const resolve = (name, context, next) =>
    next(name, name.split("/")[0] === "turnhold" ? { ...context, parentURL: ${JSON.stringify(import.meta.url)} } : context);`;
  register(`data:text/javascript,${encodeURIComponent(hook)}`);
}

async function evaluate(file: string): Promise<unknown> {
  const [{ createJiti }, virtualModules] = await Promise.all([import("jiti"), ownModules()]);
  overrideOtherCopy(file);
  // No cache: jiti's is in the shared temporary folder, and a config may hold secrets.
  const jiti = createJiti(file, { virtualModules, fsCache: false });
  const bytes = readFileSync(file);
  // Windows PowerShell writes UTF-16. The decoder drops either byte-order mark.
  const source = new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes);
  // Always transformed: otherwise jiti tries Node first, and runs a config that throws twice.
  const module = await jiti.evalModule(source, { filename: file, async: true, forceTranspile: true });
  const exported: unknown = (module as { default?: unknown } | undefined)?.default ?? module;
  return typeof exported === "function" ? exported() : exported;
}

/** The line of the config that an error came from, if its stack says. */
function lineIn(file: string, error: unknown): string {
  const after = error instanceof Error ? error.stack?.split(`${file}:`)[1] : undefined;
  const line = after?.match(/^\d+/)?.[0];
  return line ? `, line ${line}` : "";
}

/** Runs a config module, whose default export is an AgentServer, its options, or a function that gives either. */
export async function loadConfig(path: string): Promise<AgentServer> {
  const given = resolve(path);
  const stats = statSync(given, { throwIfNoEntry: false });
  if (!stats) throw invalid(`There is no config file at ${given}. Check the path, or leave it out to use no config.`);
  if (!stats.isFile() || !EXTENSIONS.includes(extname(given))) {
    throw invalid(`${given} is not a TypeScript or JavaScript file (${EXTENSIONS.join(" ")}). Write one: ${EXAMPLE}`);
  }
  const file = realpathSync(given);
  try {
    const value = await evaluate(file);
    if (value instanceof AgentServer) return value;
    if (typeof value === "object" && value !== null && LISTS.some((name) => name in value)) {
      return new AgentServer(value as AgentServerOptions);
    }
    throw invalid(
      `Its default export must be an AgentServer, its options, or a function that gives either: ${EXAMPLE}`,
    );
  } catch (cause) {
    const code = cause instanceof TurnholdError ? cause.code : "invalid_settings";
    const reason = messageOf(cause).replace(
      /\nRequire stack:.*/s,
      ". Check its path, or install it beside the config.",
    );
    throw new TurnholdError(code, `${file}${lineIn(file, cause)}: ${reason}`, { cause });
  }
}
