import { groupBy, type History } from "../history.js";
import { reported } from "../prompts.js";
import type { Census } from "../replica/census.js";

/** Two rounds of the sweep, since one can fall into an outage, and the time that a removal takes. */
const SWEPT_WITHIN_SECONDS = 2 * 30 + 15;

/** Init, the guest, a harness with what it keeps, and the probe itself. */
const MAX_PROCESSES = 16;

/** What a replica at rest may hold beyond what it began with: its pools of connections, and what listens on them. */
const ALLOWANCE: Omit<Census, "heapKiB"> = {
  sockets: 25,
  otherDescriptors: 4,
  childProcesses: 0,
  temporaryFiles: 0,
  listeners: 300,
  promises: 150,
  timers: 40,
};

/** The sandbox has no network and no key. No computer or process outlives its purpose, and nothing piles up. */
export function* contained(history: History): Generator<string> {
  const runs = history.of("run").filter(({ copied }) => !copied);
  for (const { turn, status, content } of runs) {
    const interfaces = status === "COMPLETED" && reported(content, "interfaces");
    if (!interfaces) continue;
    if (interfaces.join() !== "lo") yield `${turn} had a network: ${interfaces}`;
    if (reported(content, "keys")?.length !== 0) yield `${turn} could read the key`;
    if (reported(content, "strays")?.length !== 0) yield `${turn} met a process of an earlier turn`;
    const processes = Number(reported(content, "processes"));
    if (!(processes <= MAX_PROCESSES)) yield `${turn} ran among ${processes} processes`;
  }

  const closing = new Set(history.of("closed").map(({ turn }) => turn));
  const sessions = groupBy(
    runs.filter(({ turn }) => !closing.has(turn)),
    ({ sessionId }) => sessionId,
  );
  for (const { id, sessionId, lastSeenAt } of history.of("container")) {
    const needed = Math.max(...(sessions.get(sessionId) ?? []).map(({ finishedAt }) => finishedAt ?? lastSeenAt));
    const seconds = Math.round((lastSeenAt - needed) / 1000);
    if (seconds > history.plan.warmSeconds + SWEPT_WITHIN_SECONDS) {
      yield `The container ${id} was still there ${seconds} s after its session's last turn`;
    }
  }

  for (const { replica, turns, before, after } of history.of("census")) {
    for (const [name, allowed] of Object.entries(ALLOWANCE) as [keyof Census, number][]) {
      if (after[name] - before[name] <= allowed) continue;
      yield `Over ${turns} turns, the ${name} of ${replica} piled up from ${before[name]} to ${after[name]}`;
    }
  }

  for (const { containers, computerRows, connections, files } of history.of("left")) {
    for (const id of containers) yield `The container ${id} was left behind`;
    for (const file of files) yield `The file ${file} was left behind`;
    if (computerRows > 0) yield `${computerRows} computers are still recorded`;
    if (connections > 0) yield `${connections} connections to Postgres are still open`;
  }
}
