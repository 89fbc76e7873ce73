import { EventEmitter } from "node:events";
import { setImmediate } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { Peer } from "./peer.js";

test("while a frame is unsent, messages are neither answered nor read, and pings stop being answered", async () => {
  const [send, pause, resume, pong] = [vi.fn(), vi.fn(), vi.fn(), vi.fn()];
  const socket = Object.assign(new EventEmitter(), { send, pause, resume, pong, bufferedAmount: 2 ** 21 });
  onTestFinished(() => void socket.emit("close"));
  const [peer, answered] = [new Peer(socket, 3600), []];
  peer.onMessage(async (message) => void answered.push(message));
  void peer.send({ event: "pong" });
  for (const message of [1, 2, 3, 4]) socket.emit("message", message);
  socket.emit("ping");
  await setImmediate();
  expect([answered, pause.mock.calls.length, resume.mock.calls, pong.mock.calls]).toEqual([[], 1, [], []]);

  const [[, sent]] = send.mock.calls;
  sent();
  await setImmediate();
  expect(answered).toEqual([1, 2, 3, 4]);
  expect(resume).toHaveBeenCalled();
});
