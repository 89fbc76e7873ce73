import { portOfService } from "../../agents/previews.js";
import type { Service } from "../../compose/service.js";
import { TurnholdError } from "../../core/errors.js";
import type { PreviewTarget } from "../../sessions/previews.js";
import type { DialService } from "./connections.js";

/** How long the guest waits for the service to open its port. */
const PORT_WAIT_MS = 60_000;
/** The port is needed only for the Host header, so a new declaration may take this long to show there. */
const PORT_KNOWN_MS = 2000;

/** Reaches a preview's service through its session's computer, on whichever replica that is. */
export function dialerOf(service: Service, target: PreviewTarget): DialService {
  let known: { port: number; until: number } | undefined;

  async function portOf(signal: AbortSignal): Promise<number> {
    if (known && performance.now() < known.until) return known.port;
    const stream = await service.attach(target, { type: "status" }, { wake: "thaw", signal });
    const port = stream && (await portOfService(stream, target.service, signal));
    if (!port) throw new TurnholdError("computer_lost", "The service has gone. Try again.");
    known = { port, until: performance.now() + PORT_KNOWN_MS };
    return port;
  }

  return async (wakes, signal) => {
    const call = { type: "connect", service: target.service, waitMs: wakes ? PORT_WAIT_MS : 0 } as const;
    const stream = await service.attach(target, call, { wake: wakes ? "restore" : "never", signal });
    if (!stream) return undefined;
    // A computer can go at any time, also while no request listens.
    stream.on("error", () => {});
    try {
      return { stream, port: await portOf(signal) };
    } catch (error) {
      stream.destroy();
      throw error;
    }
  };
}
