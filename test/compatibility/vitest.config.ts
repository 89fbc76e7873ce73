import { defineConfig } from "vitest/config";

// Apart from `npm test`, since it writes to the checkout. scripts/record-release.mjs runs it.
export default defineConfig({
  test: {
    include: ["test/compatibility/record.ts"],
    globalSetup: "test/support/global-setup.ts",
    teardownTimeout: 60_000,
    testTimeout: 400_000,
  },
});
