import type { INPUTS } from "./inputs.js";

/** What the benchmark has set up for a part. */
export interface Setting {
  databaseUrl: string;
  docker: { host: string; image: string };
  scratchDir: string;
  rounds: number;
}

export interface Part {
  load(): Promise<{ default(setting: Setting): Promise<void> }>;
  inputs?: (keyof typeof INPUTS)[];
  needsNoEngine?: boolean;
  /** It starts programs of others, and so runs in a network namespace that has nothing but loopback. */
  offline?: boolean;
}

export const PARTS: Record<string, Part> = {
  turns: { load: () => import("./turns.js"), inputs: ["peer", "node24"], offline: true },
  checkpoints: { load: () => import("./checkpoints.js"), inputs: ["largeWorkspace", "restic"] },
  savepoints: { load: () => import("./savepoints.js"), inputs: ["largeWorkspace"] },
  steering: { load: () => import("./steering.js"), inputs: ["largeWorkspace"] },
  repositories: { load: () => import("./repositories.js"), inputs: ["largeWorkspace"] },
  session: { load: () => import("./long-session.js") },
  relay: { load: () => import("./relay.js") },
  secrets: { load: () => import("./secrets.js") },
  services: { load: () => import("./services.js"), inputs: ["largeWorkspace"] },
  previews: { load: () => import("./previews.js") },
  queue: { load: () => import("./queue.js"), needsNoEngine: true },
  server: { load: () => import("./server-start.js") },
  "scale-files": { load: () => import("./scale-files.js") },
  "scale-traffic": { load: () => import("./scale-traffic.js") },
};

const names = Object.keys(PARTS);

export const GROUPS: Record<string, string[]> = {
  usual: names.filter((name) => !name.startsWith("scale-")),
  scale: names.filter((name) => name.startsWith("scale-")),
  all: names,
};
