import { close, coder, sessionId } from "./coder.mjs";

await coder.run("$ echo kept > note", { sessionId });

// The agent kills every process that it can, and with them its computer.
const lost = await coder.run("$ echo lost > note; kill -9 -1", { sessionId });
console.log(`${lost.status} after ${lost.attempts} attempts: ${lost.error.code}`);

const { tools } = await coder.run("$ cat note", { sessionId });
const { content } = await coder.run("And the conversation?", { sessionId });
console.log(`${tools[0].result}\n${content}`);
await close();
