import { TurnholdError } from "./errors.js";

/**
 * A line for the user that is not the terminal's output. `computer`: a run has taken the computer or committed.
 *
 * @example
 * const onNotice = ({ message }: TerminalNotice) => console.warn(message);
 */
export type TerminalNotice =
  { kind: "computer"; message: string } | { kind: "input_lost" | "output_skipped"; message: string; bytes: number };

/**
 * After `detached` the shell runs on. `error` is a refusal, a server that stayed away, or the end of the computer.
 *
 * @example
 * const end: TerminalEnd = await terminal.ended;
 * if (end.reason === "error") console.error(end.error.message);
 */
export type TerminalEnd =
  { reason: "exit"; exitCode: number } | { reason: "detached" } | { reason: "error"; error: TurnholdError };

/**
 * A shell in a session's computer. It can be written to at once, while the computer is still waking.
 *
 * @example
 * await terminal.write("ls\n");
 */
export interface Terminal {
  /** Reattaches to it, as `terminalId`. */
  readonly id: string;
  /** Never rejects. */
  readonly ended: Promise<TerminalEnd>;
  /** Resolves when there is room for more, and never rejects: input that cannot be delivered is a notice. */
  write(input: string | Uint8Array): Promise<void>;
  resize(cols: number, rows: number): void;
  /** Leaves the shell running. */
  detach(): void;
  /** Ends the shell and its jobs, for every viewer. */
  kill(): void;
}

/** The most input that waits for a terminal, in a client and again in a server. */
export const MAX_WAITING_INPUT_BYTES = 2 ** 20;

export const MAX_TERMINAL_CELLS = 1000;

/** A hidden element or a pipe measures 0 or NaN, which must not cost the user their shell. */
export function sizeOf(cols: number | undefined, rows: number | undefined): { cols: number; rows: number } {
  const fit = (cells = 0, otherwise: number): number =>
    cells >= 1 ? Math.min(Math.floor(cells), MAX_TERMINAL_CELLS) : otherwise;
  return { cols: fit(cols, 80), rows: fit(rows, 24) };
}

const typed = (bytes: number): string => (bytes === 1 ? "1 byte of input" : `${bytes} bytes of input`);

export const inputInDoubt = (bytes: number): TerminalNotice => ({
  kind: "input_lost",
  bytes,
  message: `The last ${typed(bytes)} may not have reached the terminal.`,
});

export const inputDropped = (bytes: number): TerminalNotice => ({
  kind: "input_lost",
  bytes,
  message: `Dropped ${typed(bytes)}: the terminal is not reading, or has ended.`,
});

export const outputSkipped = (bytes: number): TerminalNotice => ({
  kind: "output_skipped",
  bytes,
  message: `Skipped ${bytes} bytes of output, which the terminal no longer holds.`,
});

export function terminalGone(terminalId: string): TurnholdError {
  const cause = `There is no terminal ${terminalId}: it has ended, by exit or with its computer.`;
  const kept =
    "What was committed is in the session's files, and what a failed turn took with it is in that turn's draft.";
  return new TurnholdError("terminal_not_found", `${cause} ${kept} Its programs and output are gone. Open a new one.`);
}
