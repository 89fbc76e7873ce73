// Git's wildcards, over bytes. Not by regular expression: the agent writes the patterns, and a match must be countable.

const STAR = "*";

/** A byte, any run of bytes, or one byte that is within a range, or within none if negated. */
type Token = number | typeof STAR | { negated: boolean; ranges: number[] };

/** What one name must be, or any run of names. */
export type GlobSegment = Token[] | typeof STAR;

/** Hears of each step of a match, and may throw. */
export type Spend = () => void;

/** Pairs of first and last byte. */
const CLASSES = new Map(
  Object.entries({
    alnum: "09AZaz",
    alpha: "AZaz",
    blank: "  \t\t",
    cntrl: "\x00\x1f\x7f\x7f",
    digit: "09",
    graph: "!~",
    lower: "az",
    print: " ~",
    punct: "!/:@[`{~",
    space: "\t\n\r\r  ",
    upper: "AZ",
    xdigit: "09AFaf",
  }),
);

/** Reads from just after `[`. Undefined if the brackets are not closed, or name no class. */
function readBrackets(pattern: string, start: number): { token: Token; end: number } | undefined {
  const negated = pattern[start] === "!" || pattern[start] === "^";
  const first = start + Number(negated);
  const ranges: number[] = [];
  let opensRange = false;
  for (let at = first; at < pattern.length; at++) {
    if (pattern[at] === "]" && at > first) return { token: { negated, ranges }, end: at };
    const name = pattern[at] === "[" ? /^\[:([^\]]*):\]/.exec(pattern.slice(at, at + 16))?.[1] : undefined;
    if (name !== undefined) {
      const pairs = CLASSES.get(name);
      if (!pairs) return undefined;
      ranges.push(...Buffer.from(pairs, "latin1"));
      at += name.length + 3;
      opensRange = false;
      continue;
    }
    const closesRange: boolean = opensRange && pattern[at] === "-" && pattern[at + 1] !== "]";
    if (closesRange) at++;
    if (pattern[at] === "\\") at++;
    const byte = pattern.charCodeAt(at);
    ranges.push(closesRange ? (ranges.at(-1) as number) : byte, byte);
    opensRange = !closesRange;
  }
  return undefined;
}

/** Undefined for a malformed pattern, which git lets match nothing. */
export function parseGlob(pattern: string): GlobSegment[] | undefined {
  const names: Token[][] = [[]];
  for (let at = 0; at < pattern.length; at++) {
    const tokens = names.at(-1) as Token[];
    const escaped = pattern[at] === "\\";
    if (escaped && ++at === pattern.length) return undefined;
    const character = pattern[at];
    if (character === "/") names.push([]);
    else if (!escaped && character === "*") tokens.push(STAR);
    else if (!escaped && character === "?") tokens.push({ negated: true, ranges: [] });
    else if (!escaped && character === "[") {
      const brackets = readBrackets(pattern, at + 1);
      if (!brackets) return undefined;
      tokens.push(brackets.token);
      at = brackets.end;
    } else tokens.push(pattern.charCodeAt(at));
  }
  const segments = names.map((tokens) => (tokens.length > 1 && tokens.every((it) => it === STAR) ? STAR : tokens));
  // At the end, two stars stand for at least one name.
  return segments.at(-1) === STAR ? [...segments, [STAR]] : segments;
}

/** Only the last star is ever tried again, so the steps are at most the product of the two lengths. */
function matchRun<Part>(
  parts: readonly (Part | typeof STAR)[],
  start: number,
  end: number,
  fits: (part: Part, at: number) => boolean,
  spend: Spend,
): boolean {
  let [next, afterStar, starEnd] = [0, -1, 0];
  for (let at = start; at < end || next < parts.length; ) {
    spend();
    const part = parts[next];
    if (part === STAR) {
      afterStar = ++next;
      starEnd = at;
    } else if (part !== undefined && at < end && fits(part, at)) {
      next++;
      at++;
    } else if (afterStar !== -1 && starEnd < end) {
      next = afterStar;
      at = ++starEnd;
    } else return false;
  }
  return true;
}

function matchName(tokens: Token[], name: string, spend: Spend): boolean {
  const fits = (token: Exclude<Token, typeof STAR>, at: number): boolean => {
    const byte = name.charCodeAt(at);
    if (typeof token === "number") return token === byte;
    const { negated, ranges } = token;
    for (let pair = 0; pair < ranges.length; pair += 2) {
      spend();
      if (byte >= (ranges[pair] as number) && byte <= (ranges[pair + 1] as number)) return !negated;
    }
    return negated;
  };
  const last = tokens.at(-1);
  // Most patterns are like *.log, and most names fail them here.
  if (typeof last === "number" && last !== name.charCodeAt(name.length - 1)) return false;
  return matchRun(tokens, 0, name.length, fits, spend);
}

/** Whether the names from `start` on are what the segments describe. */
export function matchGlob(segments: GlobSegment[], names: readonly string[], start: number, spend: Spend): boolean {
  const fits = (tokens: Token[], at: number): boolean => matchName(tokens, names[at] as string, spend);
  return matchRun(segments, start, names.length, fits, spend);
}
