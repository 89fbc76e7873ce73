import { buffer } from "node:stream/consumers";
import { DockerSandbox } from "turnhold/docker";

const sandbox = new DockerSandbox({ image: process.env.IMAGE });

const first = await sandbox.create({ sessionId: crypto.randomUUID() });
await first.exec("echo written by uid $(id -u) > note");
console.log("frozen:", await first.pause());
await first.resume();
const checkpoint = await buffer(first.capture());
await first.destroy();

const second = await sandbox.create({ sessionId: crypto.randomUUID() });
await second.restore(checkpoint);
console.log("restored:", (await second.exec(["cat", "note"])).stdout.trim());
await second.destroy();
