import { TurnholdError } from "../../core/errors.js";
import { terminalGone } from "../../core/terminal.js";
import type { AttachRoutes } from "../attach.js";
import type { KeptTrees } from "../kept-trees.js";
import { Pty } from "./pty.js";
import { Shell } from "./shell.js";

const MAX_TERMINALS = 8;
/** Each may hold a channel's window of memory, on either side. */
const MAX_VIEWERS = 8;

type TerminalCall = Parameters<AttachRoutes["terminal"]>[0];

/** The terminals of this computer. One that has exited stays until a viewer has been told. */
export class Terminals {
  readonly #trees: KeptTrees;
  /** The least recently attached first. */
  readonly #terminals = new Map<string, Shell>();
  /** One at a time, so that a call which is repeated finds what the first has made. */
  #finding: Promise<unknown> = Promise.resolve();

  constructor(trees: KeptTrees) {
    this.#trees = trees;
  }

  get areBusy(): boolean {
    return [...this.#terminals.values()].some(({ pty }) => pty.hasForegroundJob);
  }

  notice(text: string): void {
    for (const terminal of this.#terminals.values()) terminal.notice(text);
  }

  readonly route: AttachRoutes["terminal"] = async (call, signal) => {
    const { terminalId } = call;
    const finding = this.#finding.then(() => this.#terminals.get(terminalId) ?? this.#create(call, signal));
    this.#finding = finding.catch(() => {});
    const terminal = await finding;
    if (terminal.viewers >= MAX_VIEWERS)
      throw new TurnholdError("limit_reached", `The terminal has ${MAX_VIEWERS} viewers, the most. Close one.`);
    this.#terminals.delete(terminalId);
    this.#terminals.set(terminalId, terminal);
    terminal.pty.resize(call);
    return (stream) => {
      const forget = (): void => {
        if (this.#terminals.get(terminalId) === terminal) this.#terminals.delete(terminalId);
        stream.end();
      };
      terminal.serve(stream, signal).then(forget, () => stream.destroy());
    };
  };

  async #create(call: TerminalCall, signal: AbortSignal): Promise<Shell> {
    if (!call.create) throw terminalGone(call.terminalId);
    if (this.#terminals.size >= MAX_TERMINALS) this.#makeRoom();
    const terminal = new Shell(await Pty.start(this.#trees, call, call.env ?? {}, signal));
    this.#terminals.set(call.terminalId, terminal);
    return terminal;
  }

  /** Tabs are closed without a word, and their shells must not keep everyone out. */
  #makeRoom(): void {
    const [id, unused] = [...this.#terminals].find(([, { viewers, pty }]) => viewers === 0 && pty.isIdle) ?? [];
    if (id === undefined) {
      const cause = `The session has ${MAX_TERMINALS} terminals in use, which is the most.`;
      const remedy = `Reattach to one, or exit it: ${[...this.#terminals.keys()].join(", ")}.`;
      throw new TurnholdError("limit_reached", `${cause} ${remedy}`);
    }
    unused?.pty.hangUp();
    this.#terminals.delete(id);
  }
}
