import { isMainThread } from "node:worker_threads";

// The guest is one file, so its threads and its command for LFS start here too. Each side sets up only the modules that it needs.
if (!isMainThread) await import("./files/thread-main.js");
else await (process.argv[2] === "lfs" ? import("./lfs/main.js") : import("./serve.js"));
