export type { Chart } from "../core/chart.js";
export type { Tool, ToolContext, Toolkit } from "../core/tool.js";
export { ChartTools } from "./chart-tools.js";
export { tool } from "./tool.js";
