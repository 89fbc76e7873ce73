export { testProvider } from "./contracts/provider.js";
export { testCheckpointStore } from "./contracts/store.js";
export type { ModelRequest, Pace, RefusedRequest, Reply, Script, SideRequest, SideScript } from "./script.js";
export { ScriptedModel, type ScriptedModelOptions } from "./scripted-model.js";
