import { close, coder, sessionId, shell } from "./coder.mjs";

const first = await shell("echo one | tee note");
const second = await shell("echo two | tee note");

const session = coder.session(sessionId);
console.log("after the first turn:", await session.read("note", { at: first.runId }).text());
console.log(await session.diff({ runId: second.runId }).text());

const fork = await session.fork({ at: first.runId });
await shell("echo the fork has $(cat note)", { sessionId: fork.id });
await close();
