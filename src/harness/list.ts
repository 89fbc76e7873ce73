// A line for each harness. Its name here is its kind, which checkpoints store and which names its state folder.
export { claude } from "./claude/definition.js";
export { codex } from "./codex/definition.js";
