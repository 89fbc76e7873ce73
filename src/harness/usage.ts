import { countAt } from "../core/json.js";
import type { Usage } from "../core/turn.js";

/** What `total` has beyond `part`. Never negative, since a harness may reset its counters. */
export function usageBeyond(total: Usage, part: Usage): Usage {
  const beyond = (key: keyof Usage): number => Math.max(0, total[key] - part[key]);
  return {
    inputTokens: beyond("inputTokens"),
    outputTokens: beyond("outputTokens"),
    cacheReadTokens: beyond("cacheReadTokens"),
    cacheWriteTokens: beyond("cacheWriteTokens"),
  };
}

/** A reply's usage on Anthropic's API. Its counts are running totals, and a later event may leave some out. */
export function anthropicUsage(usage: unknown, before: Usage): Usage {
  const cacheReadTokens = countAt(usage, "cache_read_input_tokens") ?? before.cacheReadTokens;
  const cacheWriteTokens = countAt(usage, "cache_creation_input_tokens") ?? before.cacheWriteTokens;
  const uncached =
    countAt(usage, "input_tokens") ?? before.inputTokens - before.cacheReadTokens - before.cacheWriteTokens;
  return {
    inputTokens: uncached + cacheReadTokens + cacheWriteTokens,
    outputTokens: countAt(usage, "output_tokens") ?? before.outputTokens,
    cacheReadTokens,
    cacheWriteTokens,
  };
}
