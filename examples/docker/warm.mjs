import { close, coder, sessionId, shell } from "./coder.mjs";

await shell("echo a new container");
await shell("echo the same one, thawed");

// It would also go by itself, after warmComputerSeconds.
console.log("retired:", await coder.coordinator.retireComputer(sessionId));
await shell("echo another, restored from the checkpoint");

// Removes the computers that have expired, or whose process has died. This one is neither.
console.log("swept:", await coder.coordinator.sweepWarm());
await close();
