import { z } from "zod";

/** What a fenced `chart` block holds, as JSON. Browsers import this file too. */

const SERIES_TYPES = ["bar", "line", "area", "bar-horizontal", "bar-stacked", "area-stacked"] as const;

export const CHART_TYPES = [...SERIES_TYPES, "pie"] as const;

const common = {
  data: z.array(z.record(z.string(), z.union([z.string(), z.number()]))).min(1),
  /** By column. */
  config: z.record(z.string(), z.object({ label: z.string() })),
  title: z.string().optional(),
  description: z.string().optional(),
};

/** A model can write a block by hand, so a reader parses it and does not count on the columns being there. */
export const chartSchema = z.discriminatedUnion("type", [
  z.object({ type: z.enum(SERIES_TYPES), ...common, xKey: z.string(), yKeys: z.array(z.string()).min(1) }),
  z.object({ type: z.literal("pie"), ...common, nameKey: z.string(), valueKey: z.string() }),
]);

/**
 * The content of a `chart` block.
 *
 * @example
 * const chart: Chart = {
 *   type: "bar",
 *   data: [{ month: "May", sales: 7 }],
 *   config: { sales: { label: "Sales" } },
 *   xKey: "month",
 *   yKeys: ["sales"],
 * };
 */
export type Chart = z.infer<typeof chartSchema>;
