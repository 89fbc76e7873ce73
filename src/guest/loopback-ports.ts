import { once } from "node:events";
import { type AddressInfo, connect, createServer, isIP, type Server, type Socket } from "node:net";
import { systemCodeOf, TurnholdError } from "../core/errors.js";
import type { TrustCall } from "./protocol/trust.js";

/** Asks the proxy for a tunnel on the program's behalf. A refusal is passed on as it came. */
function tunnel(program: Socket, authority: string, gatewayPort: number): void {
  const proxy = connect({ host: "127.0.0.1", port: gatewayPort, noDelay: true });
  program.on("error", () => {}).once("close", () => proxy.destroy());
  proxy.on("error", () => program.destroy()).write(`CONNECT ${authority} HTTP/1.1\r\n\r\n`);
  proxy.once("end", () => program.end());
  let head = "";
  proxy.on("data", function readHead(bytes: Buffer) {
    head += bytes.toString("latin1");
    const [opened] = /^HTTP\/1.1 200 .*?\r\n\r\n/s.exec(head) ?? [];
    if (!head.includes("\r\n\r\n")) return;
    program.write(head.slice(opened?.length), "latin1");
    proxy.off("data", readHead).pipe(program);
    if (opened) program.pipe(proxy);
    else program.resume();
  });
}

/** Ports of the computer's loopback that lead, through the proxy, to the same ports of the host's. */
export class LoopbackPorts {
  #servers: Server[] = [];

  has(port: number): boolean {
    return this.#servers.some((server) => (server.address() as AddressInfo).port === port);
  }

  /** Listens on these, in place of those before. */
  async open(ports: TrustCall["loopback"], gatewayPort: number): Promise<void> {
    for (const server of this.#servers.splice(0)) server.close();
    const taken = new Set<string>();
    for (const { host, port } of ports) {
      const address = isIP(host) ? host : "127.0.0.1";
      if (taken.has(`${address} ${port}`)) continue;
      taken.add(`${address} ${port}`);
      const authority = `${isIP(host) === 6 ? `[${host}]` : host}:${port}`;
      const server = createServer({ noDelay: true }, (program) => tunnel(program, authority, gatewayPort));
      await once(server.listen(port, address), "listening").catch((error: unknown) => {
        const problem = `The computer cannot listen on ${authority} (${systemCodeOf(error)}), which a secrets rule names.`;
        throw new TurnholdError("invalid_settings", `${problem} Give that server another address or port.`);
      });
      this.#servers.push(server);
    }
  }
}
