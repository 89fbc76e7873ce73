/** Standard output carries only a command's result. Everything else goes through {@link note}. */

const coloured = process.stderr.isTTY && !process.env.NO_COLOR;

/** What a model or a tool wrote must not be able to move the cursor, retitle the window or set the clipboard. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n\t]/gu, "");
}

type Write = (output: NodeJS.WriteStream, text: string) => void;

let send: Write = (output, text) => void output.write(text);

/** Has all output go through a chat's prompt, which shares the screen with it. */
export function routeOutput(through: Write): void {
  send = through;
}

const ERASE_LINE = "\r\x1b[J";
let hasStatus = false;

/** Shows one line in place of the last, until there is other output. A pipe and a dumb terminal get nothing. */
export function showStatus(text: string): void {
  const { isTTY, columns } = process.stderr;
  if (!isTTY || process.env.TERM === "dumb") return;
  // A line that wraps could not be erased.
  const line = brief(printable(text).replaceAll("\t", " "), (columns || 80) - 2);
  send(process.stderr, ERASE_LINE + dim(line));
  hasStatus = true;
}

export function clearStatus(): void {
  if (hasStatus) send(process.stderr, ERASE_LINE);
  hasStatus = false;
}

const write: Write = (output, text) => {
  clearStatus();
  send(output, text);
};

const dim = (line: string): string => (coloured ? `\x1b[2m${line}\x1b[0m` : line);

export function note(text: string): void {
  write(process.stderr, `${dim(printable(text))}\n`);
}

/** A note that the user has to read, and so is not dim. */
export function tell(text: string): void {
  write(process.stderr, `${printable(text)}\n`);
}

export function complain(text: string): void {
  const line = printable(text);
  write(process.stderr, coloured ? `\x1b[31m${line}\x1b[0m\n` : `${line}\n`);
}

/** Prints a piece of the result, which may be half a line. */
export function printPiece(text: string): void {
  write(process.stdout, printable(text));
}

export function print(text: string): void {
  printPiece(`${text}\n`);
}

/** JSON.stringify leaves DEL and the C1 controls bare, and printing would drop them. */
export function printJson(value: unknown): void {
  print(JSON.stringify(value).replace(/\p{Cc}/gu, (control) => `\\u00${control.charCodeAt(0).toString(16)}`));
}

export function printTable(rows: string[][]): void {
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  for (const row of rows)
    print(
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    );
}

/** The text's first line, cut to fit. */
export function brief(text: string, width: number): string {
  const [first = "", ...rest] = text.trim().split("\n", 2);
  return first.length > width || rest.length > 0 ? `${first.slice(0, width).toWellFormed()}…` : first;
}

export function duration(ms: number): string {
  return ms < 1000 ? `${Math.round(ms)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

export function count(amount: number, noun: string): string {
  return `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;
}

/** A name that an agent chose, on one line. */
export const oneLine = (name: string): string => (/[\p{Cc}"]/u.test(name) ? JSON.stringify(name) : name);

export const shortCommit = (commit: string): string => commit.slice(0, 10);

export const shortSize = (bytes: number): string =>
  bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
