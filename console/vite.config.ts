import { createRequire } from "node:module";
import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

const ENTITIES = "decode-named-character-reference";

// Under any other, such as a test runner's, React's development build would be bundled.
process.env.NODE_ENV = "production";

export default defineConfig({
  root: import.meta.dirname,
  // The server may have any base path.
  base: "./",
  plugins: [react()],
  // Its build for browsers decodes with innerHTML, which the Content-Security-Policy forbids.
  resolve: { alias: { [ENTITIES]: createRequire(import.meta.url).resolve(ENTITIES) } },
  build: {
    outDir: "../dist/console",
    emptyOutDir: true,
    assetsDir: "console",
    // As data: URLs, which the policy forbids too.
    assetsInlineLimit: 0,
    target: ["chrome123", "firefox128", "safari17.5"],
    modulePreload: { polyfill: false },
    license: { fileName: "licenses.md" },
    reportCompressedSize: false,
    chunkSizeWarningLimit: 700,
  },
});
