// All that a program can read of a fixture. What the release read is kept, and every later version must read it too.
import { collect } from "../support/agents.js";

/** Times move with the load, and a link to an output is signed anew. */
const steady = (value) =>
  JSON.parse(
    JSON.stringify(value, (key, part) => (/[a-z]At$|_at$|^url$|^search_time_ms$/.test(key) ? undefined : part)),
  );

async function filesOf(session) {
  const checkpoints = await session.checkpoints();
  const files = await collect(session.list("", { recursive: true }));
  for (const file of files) if (file.type === "file") file.text = await session.read(file.path).text();
  const outputs = await session.outputs();
  for (const output of outputs) output.text = await session.readOutput(output.runId, output.path).text();
  return { checkpoints, files, outputs, diff: await session.diff().text() };
}

export async function read({ components, http }, { component, runId, sessionId, path }) {
  if (path) return steady(await http(path));
  if (sessionId) return steady(await filesOf(components[component].session(sessionId)));
  const run = await components[component].getRun(runId);
  // Following a run that waits would start it.
  const events = run.status === "PENDING" ? [] : await collect(components[component].resume(runId));
  return steady({ run, events });
}
