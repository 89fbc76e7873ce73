#!/usr/bin/env node
import { systemCodeOf, TurnholdError } from "../core/errors.js";
import { EXIT_CANCELLED } from "./interrupt.js";
import { program } from "./program.js";
import { complain } from "./terminal.js";

// A reader that has gone, such as `head`, or a closed terminal must not end a turn before it is settled.
for (const output of [process.stdout, process.stderr]) {
  output.on("error", (error) => {
    if (!["EPIPE", "EIO"].includes(systemCodeOf(error) ?? "")) throw error;
  });
}

const args = process.argv.slice(2);
// Not commander's default command, which would take a mistyped command for a config's path.
if (args.length === 0 || /^--(?!help$|version$)./.test(args[0] ?? "")) args.unshift("serve");

try {
  await program().parseAsync(args, { from: "user" });
} catch (error) {
  const cancelled = error instanceof Error && error.name === "AbortError";
  if (!cancelled && !(error instanceof TurnholdError)) throw error;
  if (error instanceof TurnholdError) complain(`${error.code}: ${error.message}`);
  process.exitCode = cancelled ? EXIT_CANCELLED : 1;
}

// These run a config, whose own timers and connections must not keep the process alive.
if (args[0] === "serve" || args[0] === "doctor") {
  process.stdout.write("", () => process.stderr.write("", () => process.exit()));
}
