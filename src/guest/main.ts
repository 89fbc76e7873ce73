import { isMainThread } from "node:worker_threads";

// The guest is one file, so its threads start here too. Each side sets up only the modules that it needs.
await (isMainThread ? import("./serve.js") : import("./files/thread-main.js"));
