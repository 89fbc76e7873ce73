// Runs in the computer before each capture of a fixture. The harnesses write their own prompts and reminders into their
// transcripts, and those are not ours to publish. What is kept is the conversation, in their format.
import { existsSync, readdirSync, readFileSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";

// Old from the start, so that a harness which discards old conversations fails the test today and not next month.
const LONG_AGO = new Date("2020-01-01T00:00:00Z");

function claude(records) {
  const isKept = ({ type, isMeta, attachment }) =>
    (["user", "assistant"].includes(type) && !isMeta) || attachment?.type === "hook_deferred_tool";
  const dropped = new Map(records.filter((it) => it.uuid && !isKept(it)).map((it) => [it.uuid, it.parentUuid]));
  return records.filter(isKept).map(({ rendered: _, ...record }) => {
    while (dropped.has(record.parentUuid)) record.parentUuid = dropped.get(record.parentUuid);
    return record;
  });
}

function codex(records) {
  const isProse = (key, value) =>
    typeof value === "string" &&
    (key === "description" || value.length > 400 || value.startsWith("<agent_instructions>"));
  return JSON.parse(JSON.stringify(records, (key, value) => (isProse(key, value) ? "(removed)" : value)));
}

for (const [folder, strip] of [
  ["/runtime/claude/projects", claude],
  ["/runtime/codex/sessions", codex],
]) {
  for (const name of existsSync(folder) ? readdirSync(folder, { recursive: true }) : []) {
    const path = `${folder}/${name}`;
    if (statSync(path).isDirectory()) continue;
    if (!name.endsWith(".jsonl")) {
      rmSync(path);
      continue;
    }
    const lines = readFileSync(path, "utf8").split("\n").filter(Boolean);
    const kept = strip(lines.map((line) => JSON.parse(line)));
    const aged = (key, value) => (key === "timestamp" ? LONG_AGO.toISOString() : value);
    writeFileSync(path, kept.map((record) => `${JSON.stringify(record, aged)}\n`).join(""));
    utimesSync(path, LONG_AGO, LONG_AGO);
  }
}
