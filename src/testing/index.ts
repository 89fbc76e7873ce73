export type { ModelRequest, Pace, RefusedRequest, Reply, Script, SideRequest, SideScript } from "./script.js";
export { ScriptedModel, type ScriptedModelOptions } from "./scripted-model.js";
