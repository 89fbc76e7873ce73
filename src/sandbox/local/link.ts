import { once } from "node:events";
import type { Socket } from "node:net";
import { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, TurnholdError } from "../../protocol/errors.js";
import { LogTail } from "../log-tail.js";
import type { GuestLink } from "../provider.js";
import { type Launch, launch } from "./bubblewrap.js";
import { ProcessTree, processAt } from "./process-tree.js";

const POST_MORTEM_TIMEOUT_MS = 5_000;

export interface StartedGuest {
  link: GuestLink;
  processes: ProcessTree;
  /** Resolves when bubblewrap has exited, with its status in words. */
  ended: Promise<string>;
}

export async function startGuest(plan: Launch): Promise<StartedGuest> {
  const { child, stdin, stdout, stderr, info } = launch(plan);
  const log = new LogTail();
  stderr.on("data", log.add);
  const ended = once(child, "close")
    .then(([code, signal]) => (signal ? `it was ended by ${signal}` : `its guest exited with code ${code}`), messageOf)
    .then((what) => (String(log) ? `${what}; its last output: ${log}` : what));
  const stream = join(stdout, stdin);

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

/** Not `Duplex.from`: its end waits for the dead guest's stdin, and HTTP/2 crashes Node if it writes in that time. */
function join(stdout: Socket, stdin: Socket): Duplex {
  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => void stdout.resume(),
    write: (chunk: Buffer, _encoding, done) => void stdin.write(chunk, done),
    writev: (chunks, done) => void stdin.write(Buffer.concat(chunks.map(({ chunk }) => chunk)), done),
    final(done) {
      stdin.end();
      done();
    },
    destroy(error, done) {
      stdin.destroy();
      stdout.destroy();
      done(error);
    },
  });
  stdout.on("data", (bytes) => stream.push(bytes) || stdout.pause());
  stdout.on("end", () => stream.push(null)).on("error", (error) => stream.destroy(error));
  // The guest may fail before the caller has the stream. The error stays readable in `stream.errored`.
  return stream.on("error", () => {});
}
