// The guest is one file, so that an image needs nothing of this package but it.
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

const root = fileURLToPath(new URL("..", import.meta.url));
const target = `${root}dist/guest.mjs`;

const { outputFiles } = await build({
  absWorkingDir: root,
  entryPoints: ["src/guest/main.ts"],
  bundle: true,
  platform: "node",
  format: "esm",
  target: "node20",
  external: ["@anthropic-ai/claude-agent-sdk"],
  write: false,
});

// Renamed into place: a computer that is starting must never see half a file.
mkdirSync(`${root}dist`, { recursive: true });
writeFileSync(`${target}.${process.pid}`, outputFiles[0].contents);
renameSync(`${target}.${process.pid}`, target);
