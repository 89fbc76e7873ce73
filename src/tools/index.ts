export type { Tool, ToolContext, Toolkit } from "../protocol/tool.js";
export { tool } from "./tool.js";
