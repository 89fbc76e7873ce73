import { setFlagsFromString } from "node:v8";

/** V8's settings for a server's own process. They are hints: a V8 that ignores them only uses more memory. */

/** Nearly all that loading allocates survives, which V8 takes as a reason to grow its young space to the full 32 MB. */
export function holdHeapWhileLoading(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
}

export function sizeHeapForServing(): void {
  setFlagsFromString("--semi-space-growth-factor=2");
  // With memory to spare, V8 lets the heap grow to four times what is live before it collects.
  setFlagsFromString("--heap-growing-percent=50");
}
