export type { Chart } from "../protocol/chart.js";
export { ChartTools } from "./chart-tools.js";
