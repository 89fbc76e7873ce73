export const CLAUDE_PACKAGE = { label: "claude", name: "@anthropic-ai/claude-agent-sdk", version: "0.3.358" };
