import { defineConfig } from "vitest/config";

// Apart from `npm test`, since these download packages and take minutes.
export default defineConfig({
  test: {
    include: ["test/install/*.check.ts"],
    globalSetup: "test/support/global-setup.ts",
    teardownTimeout: 60_000,
    testTimeout: 900_000,
    hookTimeout: 300_000,
  },
});
