import { TurnholdError } from "../../core/errors.js";
import { NEWLINE, parseLine } from "../file-lines.js";
import { type HarnessLaunch, HarnessProcess } from "../harness-process.js";
import {
  type AppServerResults,
  type Notification,
  OUTPUT_DELTA,
  QUESTION_REQUEST,
  READ_NOTIFICATIONS,
  REFUSALS,
} from "./protocol.js";

/** Beyond this many unread notifications, Codex waits for the turn's receiver. */
const MAX_UNREAD = 256;

const OUTPUT_OF = new RegExp(`^{"method":"${OUTPUT_DELTA}".*?"itemId":"([^"]+)"`);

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

/** Which of Codex's requests are not refused. */
interface Served {
  approvesCommands: boolean;
  questions: boolean;
}

/** JSON-RPC with a `codex app-server` process, one message a line. */
export class AppServer {
  readonly process: HarnessProcess;
  /** The commands whose further output is dropped unparsed. Codex sends up to 80 MB of each. */
  readonly mutedCommands = new Set<string>();
  readonly #calls = new Map<Message["id"], (reply: Message | undefined) => void>();
  readonly #served: Served;
  readonly #unread: Notification[] = [];
  readonly #onDrained: (() => void)[] = [];
  #wake: (() => void) | undefined;
  #lastId = 0;
  #ended = false;
  #isWoken = false;
  #failure: { error: unknown } | undefined;
  #lineSoFar: Buffer[] = [];

  constructor(launch: HarnessLaunch, served: Served) {
    this.#served = served;
    this.process = new HarnessProcess("Codex", launch);
    const { child } = this.process;
    child.stdout.on("data", (chunk: Buffer) => this.#split(chunk));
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

  /** The next notification, in order, or nothing after {@link wakeReader}. For one reader at a time. */
  async next(): Promise<Notification | undefined> {
    for (;;) {
      if (this.#failure) throw this.#failure.error;
      const notification = this.#unread.shift();
      if (notification) return notification;
      if (this.#isWoken) {
        this.#isWoken = false;
        return undefined;
      }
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

  /** Rejects when the process has ended. */
  async ended(): Promise<never> {
    if (!this.#ended) await new Promise((resolve) => this.process.child.once("close", resolve));
    throw await this.process.failure();
  }

  /** Has the reader look at what else it waits for, once it has read all that has come. */
  wakeReader(): void {
    this.#isWoken = true;
    this.#wake?.();
  }

  /** Has the reader throw what went wrong beside it. */
  fail(error: unknown): void {
    this.#failure ??= { error };
    this.#wake?.();
  }

  #split(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const [earlier, rest] = [this.#lineSoFar.splice(0), chunk.subarray(start, end)];
      this.#receive(earlier.length > 0 ? Buffer.concat([...earlier, rest]) : rest);
      start = end + 1;
    }
    if (start < chunk.length) this.#lineSoFar.push(chunk.subarray(start));
  }

  #receive(line: Buffer): void {
    const { mutedCommands: muted } = this;
    if (muted.size > 0 && muted.has(OUTPUT_OF.exec(line.toString("latin1", 0, 400))?.[1] ?? "")) return;
    // A wrapper script around the binary may print lines of its own.
    const message: Message | undefined = parseLine(line);
    if (!message) return;
    const { id, method } = message;
    const isQuestion = method === QUESTION_REQUEST && this.#served.questions;
    if (method === undefined) {
      this.#calls.get(id)?.(message);
    } else if (id !== undefined && !isQuestion) {
      const result = (this.#served.approvesCommands && consentTo(message)) || REFUSALS[method];
      this.send(result ? { id, result } : { id, error: { code: -32601, message: "Nobody is here to answer." } });
    } else if (isQuestion || READ_NOTIFICATIONS.has(method)) {
      this.#unread.push(message as Notification);
      if (this.#unread.length > MAX_UNREAD && this.#calls.size === 0) this.process.child.stdout.pause();
      this.#wake?.();
    }
  }
}
