import { parentPort, workerData } from "node:worker_threads";
import { markUnchanged, type ScanJob } from "./mark-unchanged.js";
import { type ChunkWrite, writeChunks } from "./write-chunks.js";

export type ThreadJob = ({ type: "scan" } & ScanJob) | { type: "write" };

const job: ThreadJob = workerData;
if (job.type === "scan") markUnchanged(job);
else {
  parentPort?.on("message", (writes: ChunkWrite[]) => {
    writeChunks(writes);
    parentPort?.postMessage(null);
  });
}
