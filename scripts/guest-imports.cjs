// A second pass of dependency-cruiser, which unlike the first ignores imports of types.
const { options } = require("../.dependency-cruiser.cjs");

module.exports = {
  forbidden: [
    {
      name: "guest-loads-no-zod",
      comment: "Loading zod would slow the start of every computer. Use `import type`.",
      severity: "error",
      from: { path: "^src/(guest|sandbox/agentcore/root)/main\\.ts$" },
      to: { path: "node_modules/zod/", reachable: true },
    },
  ],
  options: { ...options, tsPreCompilationDeps: false },
};
