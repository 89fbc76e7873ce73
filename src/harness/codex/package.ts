export const CODEX_PACKAGE = { label: "codex", name: "@openai/codex", version: "0.177.3" };
