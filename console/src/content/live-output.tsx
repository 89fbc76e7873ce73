import type { ReactNode } from "react";

// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's colours begin with one
const COLOURS = /\u001b(\[[\d;?]*[A-Za-z]|c)/g;

export const withoutColours = (output: string): string => output.replace(COLOURS, "");

/** The end of a running command's output, as a terminal would show it: a progress bar writes over its own line. */
export function endOf(output: string, lines: number): string {
  const all = withoutColours(output.slice(-lines * 200))
    .trimEnd()
    .split("\n");
  return all
    .slice(-lines)
    .map((line) => line.trimEnd().split("\r").at(-1))
    .join("\n");
}

/** It stays at its end, until the reader scrolls up. */
export function LiveOutput({ label, output, lines }: { label: string; output: string; lines: number }): ReactNode {
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: so that the keyboard can scroll it
    <section className="so-far" aria-label={label} tabIndex={0}>
      <pre>{endOf(output, lines)}</pre>
    </section>
  );
}
