export type { ModelRequest, Reply, Script } from "./script.js";
export { ScriptedModel, type ScriptedModelOptions } from "./scripted-model.js";
