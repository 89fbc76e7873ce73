/** The rows that this output leaves on a terminal. It knows the sequences that readline uses, and drops colours. */
export function rowsOf(output: string, columns: number) {
  const rows: string[][] = [[]];
  let [row, column] = [0, 0];
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it reads
  for (const [text, digits, command] of output.matchAll(/\x1b\[(\d*)([A-Za-z])|./gsu)) {
    const amount = Number(digits || 1);
    if (command === "A") row -= amount;
    else if (command === "C") column += amount;
    else if (command === "D") column -= amount;
    else if (command === "G") column = amount - 1;
    else if (command === "J") rows.splice(row, rows.length, rows[row].slice(0, column));
    else if (text === "\r") column = 0;
    else if (text === "\n") rows[++row] ??= [];
    else if (!command) {
      if (column === columns) {
        column = 0;
        rows[++row] ??= [];
      }
      rows[row][column++] = text;
    }
  }
  return rows.map((cells) =>
    Array.from(cells, (cell) => cell ?? " ")
      .join("")
      .trimEnd(),
  );
}
