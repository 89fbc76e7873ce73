import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";
import { pipeline } from "node:stream";
import type { Mux } from "./protocol/mux/mux.js";

/** Further connections wait. The host gives up a guest that holds many more, and a package manager may try to. */
const MAX_CARRIED = 128;

/** The computer's way out: a loopback port whose connections are carried, unread, to the host's gateway. */
export async function openGatewayPort(mux: Mux): Promise<number> {
  const waiting: Socket[] = [];
  let carried = 0;
  const carryNext = (): void => {
    const socket = carried < MAX_CARRIED && waiting.shift();
    if (!socket) return;
    carried++;
    const channel = mux.open("gateway").once("close", () => {
      carried--;
      carryNext();
    });
    pipeline(socket, channel, socket, () => channel.destroy());
  };
  const server = createServer({ noDelay: true, pauseOnConnect: true }, (socket) => {
    waiting.push(socket.on("error", () => {}));
    carryNext();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}
