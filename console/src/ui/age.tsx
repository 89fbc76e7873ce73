import type { ReactNode } from "react";
import { age } from "./format.js";
import { Store, useStore } from "./store.js";

const now = new Store(Date.now());
setInterval(() => now.set(Date.now()), 30_000);

/** `of` is ISO text, or seconds since 1970. */
export function Age({ of }: { of: string | number }): ReactNode {
  const time = new Date(typeof of === "number" ? of * 1000 : of);
  return (
    <time dateTime={time.toISOString()} title={time.toLocaleString()}>
      {age(time, useStore(now))}
    </time>
  );
}
