import type { Setting } from "./parts.js";
import { bound, compare, digits } from "./report.js";
import { type Plan, Server } from "./server.js";

const MOST_MEMORY_MB = 400;

export interface Growth {
  /** Such as "files". */
  unit: string;
  sizes: [usual: number, large: number];
  plan: Plan;
  /** Resolves with milliseconds, by what they were spent on. */
  measure(server: Server, size: number): Promise<Record<string, number>>;
}

/** Does the same work at two sizes, each on a new server, and holds the time to the growth of the work. */
export async function benchGrowth(setting: Setting, { unit, sizes, plan, measure }: Growth): Promise<void> {
  const at = async (size: number): Promise<{ times: Record<string, number>; memory: number }> => {
    const server = await Server.start(setting, plan);
    try {
      return { times: await measure(server, size), memory: server.memory("VmHWM") };
    } finally {
      await server.stop();
    }
  };
  const [usual, large] = [await at(sizes[0]), await at(sizes[1])];
  const [before, after] = sizes.map((size) => `${digits(size)} ${unit}`);
  for (const [what, ms] of Object.entries(large.times)) {
    compare(`${after}: ${what}`, ms, [`${before}`, usual.times[what] ?? Number.NaN], { atMost: sizes[1] / sizes[0] });
  }
  const sides = ["", `${before}: ${digits(usual.memory)} MB`];
  bound(`${after}: server's peak memory`, large.memory, "MB", MOST_MEMORY_MB, sides);
}
