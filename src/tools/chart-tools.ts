import { z } from "zod";
import { CHART_TYPES, type Chart } from "../core/chart.js";
import type { Tool, Toolkit } from "../core/tool.js";
import { ChartError, chartOf } from "./chart-check.js";

const INSTRUCTIONS = `You can show charts. When numbers are easier to grasp as a picture, or the user asks for one, call create_chart.
It returns a fenced chart block. Put that block in your answer exactly as it came, since only then is it drawn. Never write or edit such a block yourself.
If it returns "Chart validation failed", correct what it names and call it again.
Use bar to compare categories, bar-horizontal when their names are long, line or area for change over time, bar-stacked or area-stacked for parts of a total, and pie for a few shares of one whole.
Chart only data that you were given or have found.`;

/** The model is told this JSON Schema, but any value passes, so that the check can say what to fix. */
const loose = (schema: Record<string, unknown>): z.ZodType => z.unknown().optional().meta(schema);

// Every node has one type and there are no unions or references: what Gemini takes is the narrowest of the three APIs.
const inputSchema = z
  .object({
    chart_type: loose({ type: "string", enum: [...CHART_TYPES] }),
    data: loose({
      type: "array",
      items: { type: "object", additionalProperties: true },
      description: 'The rows: flat objects of strings and numbers, such as [{"month": "Jan", "sales": 12}].',
    }),
    config: loose({
      type: "object",
      additionalProperties: { type: "string" },
      description: 'The label of each series, by its column, such as {"sales": "Sales in EUR"}.',
    }),
    title: loose({ type: "string" }),
    description: loose({ type: "string", description: "One sentence, shown under the title." }),
    x_key: loose({ type: "string", description: "The column of categories or times. Needed for all but pie." }),
    y_keys: loose({
      type: "array",
      items: { type: "string" },
      description: "The numeric columns to draw. Default: the keys of config, without x_key. Not for pie.",
    }),
    name_key: loose({ type: "string", description: "Needed for pie: the column that names each slice." }),
    value_key: loose({ type: "string", description: "Needed for pie: the numeric column that sizes each slice." }),
  })
  .meta({ required: ["chart_type", "data", "config"] });

function blockOf(chart: Chart): string {
  // A backtick can only be inside a JSON string, where its escape means the same and cannot end the fence.
  return `\`\`\`chart\n${JSON.stringify(chart, null, 2).replaceAll("`", "\\u0060")}\n\`\`\``;
}

const createChart: Tool<typeof inputSchema> = {
  name: "create_chart",
  description: "Makes a chart from rows of data. Returns a fenced chart block to put in your answer, or what to fix.",
  inputSchema,
  readOnly: true,
  execute(args) {
    try {
      return blockOf(chartOf(args));
    } catch (error) {
      if (error instanceof ChartError) return `Chart validation failed: ${error.message}`;
      throw error;
    }
  },
};

/**
 * Lets a model agent or a harness agent answer with charts. It brings its own instructions.
 *
 * @example
 * const analyst = new Agent({ id: "analyst", model, tools: [new ChartTools()] });
 */
export class ChartTools implements Toolkit {
  readonly name = "chart_tools";
  readonly instructions: string = INSTRUCTIONS;
  readonly tools: readonly Tool[] = [{ ...createChart }];
}
