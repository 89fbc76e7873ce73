import { main, say } from "./lib/main.mjs";

main(async () => {
  const { existsSync } = await import("node:fs");
  const { prepareCheckout } = await import("./lib/checkout.mjs");
  // As npm's `prepare` step, this runs inside an install, and must not start another.
  const install = !process.argv.includes("--no-install");
  if (install || existsSync(new URL("../node_modules/typescript", import.meta.url))) await prepareCheckout({ install });
  else say("Not building turnhold: its development packages are not installed.");
});
