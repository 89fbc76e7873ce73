import { EventEmitter, getEventListeners } from "node:events";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { queryObjects } from "node:v8";
import { NoticeListener } from "../../src/db/listener.js";
import { Notices } from "../../src/queue/notices.js";

export type Census = Record<
  | "sockets"
  | "otherDescriptors"
  | "childProcesses"
  | "temporaryFiles"
  | "listeners"
  | "promises"
  | "timers"
  | "heapKiB",
  number
>;

const sources = new Set<WeakRef<EventEmitter | EventTarget>>();
const typesOf = new WeakMap<object, Set<string | symbol>>();
const forgotten = new FinalizationRegistry<WeakRef<EventEmitter | EventTarget>>((ref) => sources.delete(ref));

const subscriptions = new Set<() => void>();

/** The product's own listeners, which are added by a method that returns their removal. */
function trackSubscriptions<Owner extends object>(prototype: Owner, name: keyof Owner): void {
  const subscribe = prototype[name] as (...args: unknown[]) => () => void;
  Reflect.set(prototype, name, function (this: Owner, ...args: unknown[]) {
    const remove = subscribe.apply(this, args);
    subscriptions.add(remove);
    return () => {
      subscriptions.delete(remove);
      remove();
    };
  });
}

/** Node cannot list a process's listeners, so from now on note, weakly, all that is given one. */
export function trackListeners(): void {
  trackSubscriptions(NoticeListener.prototype, "subscribe");
  trackSubscriptions(Notices.prototype, "on");
  const methods = [
    [EventEmitter.prototype, "on"],
    [EventEmitter.prototype, "addListener"],
    [EventEmitter.prototype, "prependListener"],
    [EventTarget.prototype, "addEventListener"],
  ] as const;
  for (const [prototype, name] of methods) {
    const add = Reflect.get(prototype, name) as (...args: unknown[]) => unknown;
    Reflect.set(prototype, name, function (this: EventEmitter | EventTarget, type: string, ...rest: unknown[]) {
      if (!typesOf.get(this)?.add(type)) {
        const ref = new WeakRef(this);
        typesOf.set(this, new Set([type]));
        sources.add(ref);
        forgotten.register(this, ref);
      }
      return add.call(this, type, ...rest);
    });
  }
}

function listeners(): number {
  let count = subscriptions.size;
  for (const ref of sources) {
    const source = ref.deref();
    if (source) for (const type of typesOf.get(source) ?? []) count += getEventListeners(source, type).length;
  }
  return count;
}

function descriptors(): string[] {
  return readdirSync("/proc/self/fd").flatMap((fd) => {
    try {
      return readlinkSync(`/proc/self/fd/${fd}`);
    } catch {
      return [];
    }
  });
}

/** What this process holds that a collection does not free. */
export async function takeCensus(): Promise<Census> {
  for (let round = 0; round < 3; round++) {
    globalThis.gc?.();
    await sleep(10);
  }
  const heapKiB = Math.round(process.memoryUsage().heapUsed / 1024);
  const timer = setTimeout(() => {});
  const open = descriptors();
  const sockets = open.filter((target) => target.startsWith("socket:")).length;
  return {
    sockets,
    otherDescriptors: open.length - sockets,
    childProcesses: readFileSync(`/proc/self/task/${process.pid}/children`, "utf8").split(" ").filter(Boolean).length,
    temporaryFiles: readdirSync(tmpdir(), { recursive: true }).length,
    listeners: listeners(),
    promises: queryObjects(Promise, { format: "count" }),
    timers: queryObjects(timer.constructor, { format: "count" }),
    heapKiB,
  };
}
