#!/usr/bin/env node
import { systemCodeOf, TurnholdError } from "../protocol/errors.js";
import { EXIT_CANCELLED } from "./interrupt.js";
import { program } from "./program.js";
import { complain } from "./terminal.js";

// A reader that has gone, such as `head`, or a closed terminal must not end a turn before it is settled.
for (const output of [process.stdout, process.stderr]) {
  output.on("error", (error) => {
    if (!["EPIPE", "EIO"].includes(systemCodeOf(error) ?? "")) throw error;
  });
}

try {
  if (process.argv.length <= 2) program().outputHelp();
  else await program().parseAsync();
} catch (error) {
  const cancelled = error instanceof Error && error.name === "AbortError";
  if (!cancelled && !(error instanceof TurnholdError)) throw error;
  if (error instanceof TurnholdError) complain(`${error.code}: ${error.message}`);
  process.exitCode = cancelled ? EXIT_CANCELLED : 1;
}
