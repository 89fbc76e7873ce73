import { createInterface } from "node:readline";
import { TurnholdError } from "../../core/errors.js";
import { parseLine } from "../file-lines.js";
import { type HarnessLaunch, HarnessProcess } from "../harness-process.js";
import { type AppServerResults, type Notification, READ_NOTIFICATIONS, REFUSALS } from "./protocol.js";

/** Beyond this many unread notifications, Codex waits for the turn's receiver. */
const MAX_UNREAD = 256;

interface Message {
  id?: number | string;
  method?: string;
  params?: { _meta?: { codex_approval_kind?: string } | null };
  result?: unknown;
  error?: { message: string };
}

/** The yes to a request for leave to run a command or to call an MCP tool. Undefined for any other request. */
function consentTo({ method, params }: Message): unknown {
  if (method === "item/commandExecution/requestApproval") return { decision: "accept" };
  const isToolCall =
    method === "mcpServer/elicitation/request" && params?._meta?.codex_approval_kind === "mcp_tool_call";
  return isToolCall ? { action: "accept", content: {}, _meta: null } : undefined;
}

/** Codex answered a request with an error. Callers that know what it means say so with a better code. */
export class AppServerError extends TurnholdError {
  readonly detail: string;

  constructor(method: string, detail: string) {
    super("harness_failed", `Codex refused ${method}: ${detail.slice(0, 1000)}`);
    this.detail = detail.slice(0, 1000);
  }
}

/** JSON-RPC with a `codex app-server` process, one message a line. */
export class AppServer {
  readonly process: HarnessProcess;
  readonly #calls = new Map<Message["id"], (reply: Message | undefined) => void>();
  readonly #approvesCommands: boolean;
  readonly #unread: Notification[] = [];
  readonly #onDrained: (() => void)[] = [];
  #wake: (() => void) | undefined;
  #lastId = 0;
  #ended = false;

  constructor(launch: HarnessLaunch, approvesCommands: boolean) {
    this.#approvesCommands = approvesCommands;
    this.process = new HarnessProcess("Codex", launch);
    const { child } = this.process;
    createInterface({ input: child.stdout })
      .on("line", (line) => this.#receive(line))
      .on("error", () => {});
    child.once("close", () => {
      this.#ended = true;
      for (const answer of this.#calls.values()) answer(undefined);
      this.#wake?.();
    });
  }

  async call<Method extends keyof AppServerResults>(method: Method, params: object): Promise<AppServerResults[Method]> {
    const id = ++this.#lastId;
    const reply = await new Promise<Message | undefined>((resolve) => {
      if (this.#ended) return resolve(undefined);
      this.#calls.set(id, resolve);
      this.process.child.stdout.resume();
      this.send({ id, method, params });
    });
    this.#calls.delete(id);
    if (!reply) throw await this.process.failure();
    if (reply.error) throw new AppServerError(method, reply.error.message);
    return reply.result as AppServerResults[Method];
  }

  send(message: object): void {
    // Codex drops a line with an unpaired surrogate in it, and never answers.
    const wellFormed = (_key: string, value: unknown): unknown =>
      typeof value === "string" ? value.toWellFormed() : value;
    this.process.child.stdin.write(`${JSON.stringify(message, wellFormed)}\n`);
  }

  /** The next notification, in order. For one reader at a time. */
  async next(): Promise<Notification> {
    for (;;) {
      const notification = this.#unread.shift();
      if (notification) return notification;
      if (this.#ended) throw await this.process.failure();
      this.process.child.stdout.resume();
      for (const resolve of this.#onDrained.splice(0)) resolve();
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
      });
    }
  }

  /** Resolves when the reader has dealt with every notification so far, and asks for more. */
  drained(): Promise<void> {
    return new Promise((resolve) => {
      this.#onDrained.push(resolve);
      this.#wake?.();
    });
  }

  #receive(line: string): void {
    // A wrapper script around the binary may print lines of its own.
    const message: Message | undefined = parseLine(line);
    if (!message) return;
    const { id, method } = message;
    if (method === undefined) {
      this.#calls.get(id)?.(message);
    } else if (id !== undefined) {
      const result = (this.#approvesCommands && consentTo(message)) || REFUSALS[method];
      this.send(result ? { id, result } : { id, error: { code: -32601, message: "Nobody is here to answer." } });
    } else if (READ_NOTIFICATIONS.has(method)) {
      this.#unread.push(message as Notification);
      if (this.#unread.length > MAX_UNREAD && this.#calls.size === 0) this.process.child.stdout.pause();
      this.#wake?.();
    }
  }
}
