import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../../test/support/listen.js";
import { pastTypedAhead } from "./keyboard.js";

test("what was typed ahead is read before the question, even by a process that was held up", async () => {
  const server = createServer({ pauseOnConnect: true });
  const keyboard = connect(await listen(server), "127.0.0.1");
  onTestFinished(() => void keyboard.destroy());
  const [terminal] = await once(server, "connection");
  await new Promise((resolve) => keyboard.write("yes\n", resolve));
  // From here, the event loop comes to its timers before it looks for input.
  await setImmediate();

  let read = "";
  terminal.on("data", (text) => (read += text)).resume();
  const asking = pastTypedAhead(terminal);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);
  await asking;
  expect(read).toBe("yes\n");
});
