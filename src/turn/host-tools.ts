import { z } from "zod";
import { abortable } from "../core/abort.js";
import { messageOf, TurnholdError } from "../core/errors.js";
import { functionSchema, parse } from "../core/parse.js";
import type { RunContext } from "../core/run.js";
import type { Tool, Toolkit } from "../core/tool.js";
import type { RequestedCall, ToolOutcome, ToolSpec } from "../core/turn.js";

const toolSchema = z.object({
  name: z.string().regex(/^[a-zA-Z][\w-]{0,47}$/, "must be a letter and up to 47 more letters, digits, _ and -"),
  description: z.string().min(1),
  inputSchema: z.custom((value) => value instanceof z.ZodObject, "must be a z.object() of zod 4"),
  requireApproval: z.union([z.boolean(), functionSchema()]).optional(),
  readOnly: z.boolean().optional(),
  execute: functionSchema(),
});

function specOf(tool: Tool, subject: string): ToolSpec {
  const { name, description } = parse(toolSchema, tool, "invalid_settings", `${subject}: tools`);
  try {
    const { $schema: _, ...inputSchema } = z.toJSONSchema(tool.inputSchema, { io: "input" });
    return { name, description, inputSchema };
  } catch (error) {
    throw new TurnholdError(
      "invalid_settings",
      `${subject}: no model can be told the inputSchema of the tool "${name}" (${messageOf(error)}).`,
    );
  }
}

/** @internal A tool of ours that acts only on a turn's computer, so that a rollback undoes it. */
export interface ComputerTool<Schema extends z.ZodObject = z.ZodObject> extends Tool<Schema> {
  /** For one that runs its argument `command`: the harness's own tool that does the same. */
  shellTool?: string;
}

/** @internal The functions that an agent's model may call in this process. */
export class HostTools {
  readonly specs: ToolSpec[];
  /** What the toolkits want the model to be told. */
  readonly instructions: string[];
  readonly #tools = new Map<string, Tool>();
  readonly #inComputer = new Map<string, ComputerTool>();
  /** The calls of each run that were excused an approval. A refinement may think better of their arguments later. */
  readonly #excused = new WeakMap<RunContext, Set<string>>();

  constructor(given: readonly (Tool | Toolkit)[], subject: string) {
    const isKit = (item: Tool | Toolkit): item is Toolkit => Array.isArray(Object(item).tools);
    const tools = given.flatMap((item) => (isKit(item) ? item.tools : [item]));
    this.specs = tools.map((tool) => specOf(tool, subject));
    this.instructions = given.filter(isKit).flatMap(({ instructions }) => instructions ?? []);
    for (const tool of tools) {
      if (this.#tools.has(tool.name))
        throw new TurnholdError("invalid_settings", `${subject}: two tools are named "${tool.name}".`);
      this.#tools.set(tool.name, tool);
    }
  }

  /** These and some more, whose names must be free. */
  with(added: ComputerTool[]): HostTools {
    const all = new HostTools([], "The agent");
    all.specs.push(...this.specs);
    for (const [name, tool] of this.#tools) all.#tools.set(name, tool);
    for (const tool of added) {
      all.specs.push({ ...specOf(tool, "The agent"), runsCommands: tool.shellTool !== undefined });
      all.#tools.set(tool.name, tool);
      all.#inComputer.set(tool.name, tool);
    }
    return all;
  }

  get mayNeedApproval(): boolean {
    return [...this.#tools.values()].some(({ requireApproval }) => requireApproval);
  }

  /** Whether a plan must do without the call. */
  changesThings({ name }: { name: string }): boolean {
    return this.#tools.has(name) && !this.#tools.get(name)?.readOnly;
  }

  /** Whether the call could do something that no rollback undoes. */
  touchesOutside(call: { name: string }): boolean {
    return this.changesThings(call) && !this.#inComputer.has(call.name);
  }

  /** The call of the harness's shell tool that would run the same command, if this one runs a command. */
  asShellCall({ id, name, args: { command } }: RequestedCall): RequestedCall | undefined {
    const shellTool = this.#inComputer.get(name)?.shellTool;
    return shellTool && typeof command === "string" ? { id, name: shellTool, args: { command } } : undefined;
  }

  /** By the tool's own rule. A call with bad arguments needs none, since it will not be run. */
  async needsApproval({ id, name, args }: RequestedCall, context: RunContext): Promise<boolean> {
    const tool = this.#tools.get(name);
    if (!tool?.requireApproval) return false;
    const parsed = await tool.inputSchema.safeParseAsync(args);
    if (!parsed.success) {
      this.#excused.set(context, (this.#excused.get(context) ?? new Set<string>()).add(id));
      return false;
    }
    return (
      tool.requireApproval === true || Boolean(await tool.requireApproval(parsed.data, { ...context, callId: id }))
    );
  }

  /** What goes wrong is the model's to hear of. It rejects only when the run is stopped. */
  async run({ id, name, args }: RequestedCall, context: RunContext, approvalNote?: string): Promise<ToolOutcome> {
    const tool = this.#tools.get(name);
    if (!tool) return { result: `There is no tool "${name}".`, isError: true };
    const execute = async (): Promise<ToolOutcome> => {
      const parsed = await tool.inputSchema.safeParseAsync(args);
      if (!parsed.success)
        return { result: `The arguments are not valid:\n${z.prettifyError(parsed.error)}`, isError: true };
      if (this.#excused.get(context)?.has(id))
        return {
          result: "The arguments were not valid when they were first checked. Make the call again.",
          isError: true,
        };
      context.signal.throwIfAborted();
      const value = await tool.execute(parsed.data, { ...context, callId: id, ...(approvalNote && { approvalNote }) });
      return { result: typeof value === "string" ? value : (JSON.stringify(value) ?? "Done."), isError: false };
    };
    return abortable(execute(), context.signal).catch((error: unknown) => {
      context.signal.throwIfAborted();
      return { result: messageOf(error), isError: true };
    });
  }
}
