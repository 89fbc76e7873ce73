import { createRequire } from "node:module";
import react from "@vitejs/plugin-react";
import { defineConfig, type Plugin } from "vite";

const ENTITIES = "decode-named-character-reference";

// Under any other, such as a test runner's, React's development build would be bundled.
process.env.NODE_ENV = "production";

/** Each way in which xterm.js sets styles that the Content-Security-Policy forbids, and one that it allows. */
const XTERM_REWRITES: [RegExp, string][] = [
  [/\.createElement\("style"\)/g, '.createElement("adopted-style")'],
  [/\.setAttribute\("style",/g, ".style.cssText=("],
];

function xtermWithinPolicy(): Plugin {
  return {
    name: "xterm-within-policy",
    transform: {
      filter: { id: /@xterm\/xterm\/lib\/xterm\.m?js$/ },
      handler: (source) =>
        XTERM_REWRITES.reduce((code, [pattern, allowed]) => {
          if (code.search(pattern) < 0) throw new Error(`xterm.js no longer has ${pattern}. Update XTERM_REWRITES.`);
          return code.replace(pattern, allowed);
        }, source),
    },
  };
}

export default defineConfig({
  root: import.meta.dirname,
  // The server may have any base path.
  base: "./",
  plugins: [react(), xtermWithinPolicy()],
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
    chunkSizeWarningLimit: 800,
  },
});
