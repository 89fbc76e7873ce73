import { createServer, type Server } from "node:net";
import { z } from "zod";
import { systemCodeOf } from "../../core/errors.js";
import { allProcesses, pidNamespaceOf, readProc } from "../../core/processes.js";
import { type ComputerIdentity, computerIdOf } from "../provider.js";
import { computerBusy } from "../refusals.js";
import { ProcessTree } from "./process-tree.js";
import { hostUid } from "./unprivileged.js";

// No file records a computer, so none can go stale. Bubblewrap carries the identity in its own environment.
const MARK = "TURNHOLD_IDENTITY";

const markSchema = z.object({
  namespace: z.string(),
  agentId: z.string(),
  sessionId: z.string(),
  generation: z.number(),
  configuration: z.string(),
});

export interface LocalComputer {
  id: string;
  identity: ComputerIdentity;
  configuration: string;
  /** Set once it has started. */
  processes?: ProcessTree;
}

export function markOf({ identity, configuration }: LocalComputer): Record<string, string> {
  return { [MARK]: JSON.stringify({ ...identity, configuration }) };
}

/** Processes that agree on all of this see the same computers in /proc, and may signal them. */
export function engineId(): string {
  return `local:${readProc("sys/kernel/random/boot_id").trim()}:${pidNamespaceOf("self")}:${process.geteuid?.()}`;
}

/** This user's running computers, whichever process owns them and whether or not it still responds. */
export function runningComputers(): LocalComputer[] {
  const candidates = allProcesses().filter(({ name }) => name === "bwrap");
  const here = pidNamespaceOf("self");
  return candidates.flatMap((init) => {
    // The mark is read from the outer bubblewrap, in this pid namespace, where no guest can put a process.
    const outer = candidates.find(({ pid }) => pid === init.parent);
    if (!outer || pidNamespaceOf(outer.pid) !== here) return [];
    if (!readProc(`${outer.pid}/status`).includes(`\nUid:\t${hostUid()}\t`)) return [];
    const mark = markIn(readProc(`${outer.pid}/environ`));
    if (!mark) return [];
    const { configuration, ...identity } = mark;
    return [{ id: computerIdOf(identity), identity, configuration, processes: new ProcessTree(init) }];
  });
}

function markIn(environ: string): z.output<typeof markSchema> | undefined {
  const entry = environ.split("\0").find((each) => each.startsWith(`${MARK}=`));
  try {
    return entry ? markSchema.parse(JSON.parse(entry.slice(MARK.length + 1))) : undefined;
  } catch {
    // Not a mark of ours, so not our process.
    return undefined;
  }
}

/** Settles a race to start one computer: an abstract socket has one holder, and the kernel frees it when that dies. */
export function claim(id: string): Promise<Server> {
  return new Promise((resolve, reject) => {
    const server = createServer((socket) => socket.destroy()).unref();
    server.on("error", (error) => reject(systemCodeOf(error) === "EADDRINUSE" ? computerBusy(id) : error));
    server.listen({ path: `\0${id}-${process.geteuid?.()}`, exclusive: true }, () => resolve(server));
  });
}
