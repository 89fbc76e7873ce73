import { close, coder, sessionId, shell } from "./coder.mjs";

const files = [{ name: "Ventes d'été.csv", content: "juin,12\njuillet,30\n" }];
await shell("ls .turnhold/uploads/*/", { files });

await coder.coordinator.retireComputer(sessionId);
await shell("tail -n 1 .turnhold/uploads/*/*.csv");
await close();
