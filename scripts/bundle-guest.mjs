// The guest is one file, and so is AgentCore's root server, so that an image needs nothing of this package but them.
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));

const { outputFiles } = await build({
  absWorkingDir: root,
  entryPoints: { guest: "src/guest/main.ts", "agentcore-root": "src/sandbox/agentcore/root/main.ts" },
  outdir: "dist",
  outExtension: { ".js": ".mjs" },
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20",
  external: ["@anthropic-ai/claude-agent-sdk"],
  write: false,
});

mkdirSync(`${root}dist`, { recursive: true });
for (const { path, contents } of outputFiles) {
  // Renamed into place: a computer that is starting must never see half a file.
  writeFileSync(`${path}.${process.pid}`, contents);
  renameSync(`${path}.${process.pid}`, path);
}
