import { main } from "./lib/main.mjs";

main(async () => {
  const { cliPath, prepareCheckout } = await import("./lib/checkout.mjs");
  await prepareCheckout();
  if (process.env.npm_lifecycle_event === "start" && process.env.INIT_CWD) {
    // npm moves to the package's folder, but paths in the arguments are relative to where the user was.
    process.chdir(process.env.INIT_CWD);
    process.env.PWD = process.env.INIT_CWD;
  }
  process.argv[1] = cliPath;
  await import("../dist/cli/main.js");
});
