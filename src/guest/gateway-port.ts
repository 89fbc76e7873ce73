import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { pipeline } from "node:stream";
import type { Mux } from "../protocol/mux/mux.js";

/** The computer's way out: a loopback port whose connections are carried, unread, to the host's gateway. */
export async function openGatewayPort(mux: Mux): Promise<number> {
  const server = createServer({ noDelay: true }, (socket) => {
    const channel = mux.open("gateway");
    pipeline(socket, channel, socket, () => channel.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return (server.address() as AddressInfo).port;
}
