export type { Chart } from "../protocol/chart.js";
export type { Tool, ToolContext, Toolkit } from "../protocol/tool.js";
export { ChartTools } from "./chart-tools.js";
export { tool } from "./tool.js";
