import { once } from "node:events";
import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, TurnholdError } from "../../core/errors.js";
import { processAt } from "../../core/processes.js";
import { LogTail } from "../log-tail.js";
import type { GuestLink } from "../provider.js";
import { type BubblewrapLaunch, launch } from "./bubblewrap.js";
import { ProcessTree } from "./process-tree.js";

const POST_MORTEM_TIMEOUT_MS = 5_000;

export interface StartedGuest {
  link: GuestLink;
  processes: ProcessTree;
  /** Resolves when bubblewrap has exited, with its status in words. */
  ended: Promise<string>;
}

export async function startGuest(plan: BubblewrapLaunch): Promise<StartedGuest> {
  const { child, stdin, stdout, stderr, info } = launch(plan);
  const log = new LogTail();
  stderr.on("data", log.add);
  const ended = once(child, "close")
    .then(([code, signal]) => (signal ? `it was ended by ${signal}` : `its guest exited with code ${code}`), messageOf)
    .then((what) => (String(log) ? `${what}; its last output: ${log}` : what));
  const stream = Duplex.from({ readable: stdout, writable: stdin }).on("error", () => {});

  const pid = /"child-pid": *(\d+)/.exec(await text(info).catch(() => ""))?.[1];
  const init = pid ? processAt(Number(pid)) : undefined;
  if (!init || init.parent !== child.pid) {
    stream.destroy();
    throw new TurnholdError("sandbox_unavailable", `bubblewrap failed to start a computer: ${await ended}`);
  }

  const handles = [child, stdin, stdout, stderr];
  const link: GuestLink = {
    stream,
    ref() {
      for (const handle of handles) handle.ref();
    },
    unref() {
      for (const handle of handles) handle.unref();
    },
    async postMortem() {
      const waiting = new AbortController();
      const timeout = sleep(POST_MORTEM_TIMEOUT_MS, "its guest closed the stream", { signal: waiting.signal });
      // Without a cgroup, a kill for memory cannot be told from any other.
      return { outOfMemory: false, detail: await Promise.race([ended, timeout]).finally(() => waiting.abort()) };
    },
  };
  return { link, processes: new ProcessTree(init), ended };
}
