const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const short = (count: number): string => compact.format(count);

export const plural = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export function bytes(size: number): string {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, size)) / 10));
  const value = size / 1024 ** power;
  return `${power === 0 || value >= 100 ? Math.round(value) : value.toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

export function duration(ms: number): string {
  if (ms < 999.5) return ms < 1 ? "<1 ms" : `${Math.round(ms)} ms`;
  if (ms < 59_950) return `${(ms / 1000).toFixed(1)} s`;
  const seconds = Math.round(ms / 1000);
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

export const day = (time: Date): string => time.toLocaleDateString(undefined, { month: "short", day: "numeric" });

export function age(time: Date, now: number): string {
  const minutes = Math.floor((now - time.getTime()) / 60_000);
  if (minutes < 1) return "now";
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 1440) return `${Math.floor(minutes / 60)} h`;
  return day(time);
}

export const firstLine = (text: string): string => /\S.*/.exec(text.slice(0, 400))?.[0] ?? "";

export const shortCommit = (commit: string): string => commit.slice(0, 8);

export const baseName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

/** Not `randomUUID`, which a page on plain HTTP does not have. */
export const randomKey = (): string =>
  Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(16).padStart(8, "0")).join("");
