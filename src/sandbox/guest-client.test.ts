import { Duplex, PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { TurnholdError } from "../core/errors.js";
import { encodeFrame, FRAME } from "../guest/protocol/mux/frames.js";
import { Mux } from "../guest/protocol/mux/mux.js";
import { GuestClient } from "./guest-client.js";
import { GuestStream } from "./guest-stream.js";

const frame = (type, channel, payload = "") => encodeFrame({ type, channel, payload: Buffer.from(payload) });
const line = (message) => `${JSON.stringify(message)}\n`;
const END = line({ type: "end", result: { content: "", nativeId: "12345678", harnessVersion: "1" }, memoryBytes: 0 });

/** A client whose guest is an imitation. It answers a call with `body`, as `answer` likes, or only with `raw` bytes. */
function imitation({ body = "", outcome = {}, answer, raw, outOfMemory = false }) {
  const [toGuest, toHost] = [new PassThrough(), new PassThrough()];
  const accept = (_route, channel) => {
    channel.resume().trailer = Buffer.from(JSON.stringify(outcome));
    if (answer) answer(channel, toHost);
    else channel.end(body);
  };
  const mux = raw ? undefined : new Mux({ input: toGuest, output: toHost, side: "guest", maxAccepted: 99, accept });
  if (raw) toGuest.resume().once("data", () => setImmediate(() => toHost.end(raw)));
  const postMortem = async () => ({ outOfMemory, detail: "it ended" });
  const link = { stream: Duplex.from({ readable: toHost, writable: toGuest }), ref() {}, unref() {}, postMortem };
  const stream = new GuestStream(link);
  onTestFinished(() => stream.close());
  const client = new GuestClient(stream);
  const turn = () => client.turn({ maxToolOutputBytes: 256 }, async () => {}, new AbortController().signal);
  return { mux, stream, client, turn };
}

test("an imitation that keeps to the protocol is believed", async () => {
  expect((await imitation({ body: line({ type: "text", text: "hi" }) + END }).turn()).result.nativeId).toBe("12345678");
});

test.each([
  ["is not JSON", { body: "hello\n" }],
  ["is of no known kind", { body: line({ type: "commit" }) + END }],
  ["is cut in a message", { body: END.slice(0, 20) }],
  ["has no result", { body: line({ type: "text", text: "hi" }) }],
  ["goes on after its result", { body: END + END }],
  ["names a path as its conversation", { body: END.replace("12345678", "../../etc/passwd") }],
  ["never ends its line", { body: "x".repeat(17 * 2 ** 20) }],
  [
    "nests without end",
    { body: `{"type":"toolStarted","id":"1","name":"n","args":${'{"a":'.repeat(9999)}1${"}".repeat(10000)}\n` },
  ],
  [
    "is a multitude of small values",
    { body: line({ type: "toolStarted", id: "1", name: "n", args: { a: Array(400_000).fill(0) } }) + END },
  ],
  ["blames the host's database", { outcome: { failure: { code: "database_unavailable", message: "" } } }],
  ["fails with a made-up code", { outcome: { failure: { code: "fine", message: "" } } }],
  ["is reset", { answer: (channel) => channel.destroy() }],
  ["is not in frames", { answer: (_, raw) => raw.write("Segmentation fault\n") }],
  ["has no greeting", { raw: frame(FRAME.data, 1, END) }],
  ["gives credit that is not owed", { answer: (_, raw) => raw.write(frame(FRAME.credit, 1, "\0\0\x7f\0")) }],
  ["takes one of the host's channels", { answer: (_, raw) => raw.write(frame(FRAME.open, 3)) }],
  [
    "ignores the window",
    { answer: (_, raw) => raw.write(Buffer.concat(Array(9000).fill(frame(FRAME.data, 1, "x".repeat(99))))) },
  ],
])("a reply that %s gives guest_misbehaved", async (_, guest) => {
  await expect(imitation(guest).turn()).rejects.toMatchObject({ code: "guest_misbehaved" });
});

test("a guest of another version is told apart, with the remedy", async () => {
  const refused = { code: "guest_incompatible", message: expect.stringContaining("turnhold image build") };
  await expect(imitation({ raw: frame(FRAME.hello, 0, "0") }).turn()).rejects.toMatchObject(refused);
});

test.each([
  ["computer_lost", false],
  ["out_of_memory", true],
])("a stream that ends in mid-turn gives %s", async (code, outOfMemory) => {
  const answer = (_, raw) => raw.end(frame(FRAME.data, 1, END).subarray(0, 20));
  await expect(imitation({ answer, outOfMemory }).turn()).rejects.toMatchObject({ code });
});

test("a guest cannot make the host hold connections without bound", async () => {
  const { mux, stream, client, turn } = imitation({});
  let accepted = 0;
  client.onConnection(() => accepted++);
  for (let n = 0; n < 1000; n++) mux.open("gateway");
  await stream.closed;
  expect(accepted).toBe(256);
  await expect(turn()).rejects.toMatchObject({ code: "guest_misbehaved" });
});

test("a restore fails with its source's error, not the guest's", async () => {
  const source = (async function* () {
    yield Buffer.alloc(2 ** 22);
    throw new Error("the pack is gone");
  })();
  await expect(imitation({ answer: () => {} }).client.restore(source)).rejects.toThrow("the pack is gone");
});

test("a guest that stops answering is given up", async () => {
  vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  let answering = true;
  let calls = 0;
  const { turn, stream } = imitation({ answer: (channel) => calls++ > 0 && answering && channel.end() });
  const tick = async (times) => {
    for (let n = 0; n < times; n++) await vi.advanceTimersToNextTimerAsync().then(() => new Promise(setImmediate));
  };
  const failure = turn().catch((error) => error);
  await tick(30);
  expect(await Promise.race([stream.closed, "open"])).toBe("open");
  answering = false;
  await tick(14);
  expect(await failure).toMatchObject({ code: "computer_lost", message: expect.stringContaining("stopped answering") });
});

test("any sequence of frames ends the call with a TurnholdError, and nothing worse", async () => {
  const payload = fc.oneof(fc.uint8Array(), fc.constantFrom("{}", "\0\0\0\0", line({ type: "text", text: "" })));
  const frames = fc.array(fc.tuple(fc.integer({ min: 2, max: 6 }), fc.nat(4), payload), { maxLength: 20 });
  await fc.assert(
    fc.asyncProperty(frames, async (sent) => {
      const raw = Buffer.concat([frame(FRAME.hello, 0, "1"), ...sent.map((parts) => frame(...parts))]);
      await expect(imitation({ raw }).turn()).rejects.toBeInstanceOf(TurnholdError);
    }),
    { numRuns: 1000 },
  );
});
