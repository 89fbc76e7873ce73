import { main } from "./lib/main.mjs";

main(async () => {
  const { runBundled } = await import("./lib/bundled-program.mjs");
  process.exitCode = await runBundled("chaos", ["main.ts"]);
});
