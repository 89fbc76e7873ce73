export type { ModelRequest, Pace, Reply, Script, SideRequest, SideScript } from "./script.js";
export { ScriptedModel, type ScriptedModelOptions } from "./scripted-model.js";
