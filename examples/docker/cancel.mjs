import { close, coder, sessionId, shell } from "./coder.mjs";

await shell("echo precious | tee note");

const stop = new AbortController();
for await (const event of coder.stream("$ echo ruined > note\n$ sleep 600", { sessionId, signal: stop.signal })) {
  if (event.type === "ToolCallCompleted") stop.abort();
  if (event.type === "RunCancelled") console.log("cancelled while", event.stage);
}

await shell("cat note");
await close();
