/** As many as base.css has. */
const THEME_COLORS = 8;

/** For the light theme and the dark, so that neighbours in hue differ in lightness too. */
const LIGHTNESS = [
  [0.62, 0.72],
  [0.78, 0.86],
  [0.46, 0.56],
];

/** The colour of one of `count` series or slices. No two are the same. */
export function colorOf(at: number, count: number): string {
  if (count <= THEME_COLORS) return `var(--series-${at + 1})`;
  const hue = (185 + (360 * at) / count).toFixed(2);
  const shades = LIGHTNESS[at % LIGHTNESS.length]?.map((lightness) => `oklch(${lightness} 0.13 ${hue})`);
  return `light-dark(${shades?.join()})`;
}
