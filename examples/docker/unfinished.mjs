import { close, coder, sessionId, shell } from "./coder.mjs";

/** Runs a command, and stops its turn in the step after it. */
async function stopped(command, how) {
  let run;
  let hasRun = false;
  for await (const event of coder.stream(`$ ${command}\n$ sleep 600`, { sessionId })) {
    if (event.type === "ToolCallCompleted") hasRun = true;
    if (event.type === "ToolCallStarted" && hasRun) run = await coder[how](event.runId);
  }
  return run;
}

// An interrupt commits the work so far.
const interrupted = await stopped("echo one > note", "interrupt");
console.log(interrupted.status, interrupted.stopReason);

// A cancel commits nothing, but leaves a draft, which can be read and kept.
const { status, runId } = await stopped("echo two >> note", "cancel");
const session = coder.session(sessionId);
for await (const { change, path } of session.changes({ runId })) console.log(status, change, path);
await session.keep(runId);

await shell("xargs < note");
await close();
