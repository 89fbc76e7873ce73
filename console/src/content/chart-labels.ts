/** Fits a chart's names to the room that they have. `Measure` gives a text's width in pixels. */
export type Measure = (text: string) => number;

export const LINE_HEIGHT = 14;

/** No label has room for more, and measuring a longer text would only stall the page. */
const MOST_CHARACTERS = 200;

/** As a browser draws it. */
const asDrawn = (name: string): string => name.replace(/\s+/g, " ").trim();

/** Breaks at spaces and after hyphens. A word that is too wide keeps a line to itself. */
function wrap(text: string, width: number, measure: Measure): string[] {
  const lines: string[] = [];
  for (const word of text.split(/(?<=[ /]|\D-)/)) {
    const longer = (lines.at(-1) ?? "") + word;
    if (lines.length > 0 && measure(longer.trim()) <= width) lines[lines.length - 1] = longer;
    else lines.push(word);
  }
  return lines.map((line) => line.trim());
}

/** The longest start of the text that fits, with an ellipsis if that is not all of it. */
function cut(text: string, fits: (text: string) => boolean): string {
  const letters = [...text.slice(0, MOST_CHARACTERS)];
  if (text.length <= MOST_CHARACTERS && fits(text)) return text;
  const upTo = (length: number): string => `${letters.slice(0, length).join("").trimEnd()}…`;
  let length = 0;
  for (let leap = 128; leap >= 1; leap /= 2)
    if (length + leap < letters.length && fits(upTo(length + leap))) length += leap;
  return upTo(length);
}

function sharedLength(one: string, other: string): number {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return length;
}

/** Names that begin alike lose what they share, so that the part which tells them apart is seen. */
function shorten(name: string, others: string[], fits: (text: string) => boolean): string {
  const start = cut(name, fits);
  const room = start.length - 1;
  const alike = others.filter((other) => other !== name && sharedLength(name, other) >= room);
  if (start === name || alike.length === 0 || room < 4) return start;
  const shared = Math.min(...alike.map((other) => sharedLength(name, other)));
  const word = name.lastIndexOf(" ", shared - 1) + 1;
  const from = shared - word > room / 2 ? shared - Math.floor(room / 4) : word;
  const restOf = (text: string): string => text.slice(from).toWellFormed();
  const head = cut(name.slice(0, from), (text) => text.endsWith("…") && fits(text + restOf(name)));
  return head + shorten(restOf(name), alike.map(restOf), (text) => fits(head + text));
}

/** Each name as up to `most` lines of this width. Names that differ get labels that differ. */
export function fitNames(names: string[], width: number, most: number, measure: Measure): string[][] {
  const fits = (text: string): boolean => {
    const lines = wrap(text, width, measure);
    return lines.length <= most && lines.every((line) => measure(line) <= width);
  };
  const drawn = names.map(asDrawn);
  const labels = drawn.map((name) => shorten(name, drawn, fits));
  return labels.map((label, at) => {
    const isAlike = labels.some((other, place) => other === label && names[place] !== names[at]);
    return wrap(isAlike ? cut(`${at + 1}. ${label}`, fits) : label, width, measure);
  });
}

export interface NameAxis {
  /** One name in so many is shown, from the first. */
  every: number;
  /** The lines of each name that is shown. */
  labels: string[][];
  isSlanted: boolean;
  /** The height of an axis below the plot, or the width of one beside it. */
  size: number;
  /** How far a label reaches to the left of the plot. */
  overhang: number;
}

const GAP = 8;
/** Slanted lines that are closer than this run into each other. */
const SLANTED_PITCH = 17;
const SLANTED_LENGTH = 140;
const MOST_LINES = 3;
/** Thinned names that are as short as a date are easier read level. */
const SHORT = 76;

const thinned = (names: string[], every: number): string[] => names.filter((_, at) => at % every === 0);

const widest = (texts: string[], measure: Measure): number =>
  texts.reduce((most, text) => Math.max(most, measure(text.slice(0, MOST_CHARACTERS))), 0);

/** Level if all names fit whole, else slanted, and thinned only if even those would touch. */
export function axisBelow(names: string[], width: number, measure: Measure): NameAxis {
  const slot = width / names.length;
  const longest = widest(names, measure);
  const isCrowded = slot < SLANTED_PITCH && slot < longest + GAP;
  const every = isCrowded ? Math.ceil((longest <= SHORT ? longest + 2 * GAP : SLANTED_PITCH) / slot) : 1;
  const shown = thinned(names, every);
  const level = fitNames(shown, slot * every - GAP, MOST_LINES, measure);
  const isWhole = level.every((lines, at) => lines.join("").replaceAll(" ", "") === shown[at]?.replace(/\s/g, ""));
  // A wide slot holds more in its lines than a slanted label would.
  const isSlanted = !isWhole && slot * every < SLANTED_LENGTH;
  const lines = slot * every >= 2.5 * SLANTED_PITCH ? 2 : 1;
  const labels = isSlanted ? fitNames(shown, SLANTED_LENGTH / Math.sqrt(lines), lines, measure) : level;
  const reaches = labels.map((label) => widest(label, measure) * (isSlanted ? Math.SQRT1_2 : 0.5));
  const depth = Math.max(...labels.map((label) => label.length)) * LINE_HEIGHT;
  return {
    ...{ every, labels, isSlanted },
    size: Math.ceil(depth + GAP + (isSlanted ? Math.max(...reaches) : 0)),
    overhang: Math.max(0, ...reaches.map((reach, at) => reach + GAP - slot * (at * every + 0.5))),
  };
}

/** For bars that lie on their side, in a plot of this height. The names may take up to `width`. */
export function axisBeside(names: string[], width: number, height: number, measure: Measure): NameAxis {
  const slot = height / names.length;
  const every = Math.ceil((LINE_HEIGHT + 2) / slot);
  const lines = Math.min(MOST_LINES, Math.floor((slot * every - 2) / LINE_HEIGHT)) || 1;
  const labels = fitNames(thinned(names, every), width, lines, measure);
  return { every, labels, isSlanted: false, size: Math.ceil(widest(labels.flat(), measure)) + GAP + 4, overhang: 0 };
}
