import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { systemCodeOf } from "../../src/core/errors.js";

/** A free loopback port, from below the range that the kernel hands out to other sockets. */
export async function sparePort(): Promise<number> {
  for (;;) {
    const port = randomInt(10_000, 32_768);
    const probe = createServer().listen(port, "127.0.0.1");
    try {
      await once(probe, "listening");
      await once(probe.close(), "close");
      return port;
    } catch (error) {
      if (systemCodeOf(error) !== "EADDRINUSE") throw error;
    }
  }
}
