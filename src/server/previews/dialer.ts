import { portOfService } from "../../agents/previews.js";
import type { Service } from "../../compose/service.js";
import { TurnholdError } from "../../core/errors.js";
import type { PreviewTarget } from "../../sessions/previews.js";
import type { DialService } from "./connections.js";

/** How long the guest waits for the service to open its port. */
const PORT_WAIT_MS = 60_000;
/** The port is needed only for the Host header, so an old one serves until the new one is known. */
const PORT_KNOWN_MS = 2000;
/** A request does not have to share its computer with that question. */
const ASK_AFTER_MS = 100;

/** Reaches a preview's service through its session's computer, on whichever replica that is. */
export function dialerOf(service: Service, target: PreviewTarget): DialService {
  let known: number | undefined;
  let knownUntil = 0;

  async function askPort(wake: "thaw" | "never", signal: AbortSignal): Promise<number> {
    knownUntil = performance.now() + PORT_KNOWN_MS;
    const stream = await service.attach(target, { type: "status" }, { wake, signal });
    const port = stream && (await portOfService(stream, target.service, signal));
    if (!port) throw new TurnholdError("computer_lost", "The service has gone. Try again.");
    known = port;
    return port;
  }

  function portOf(signal: AbortSignal): number | Promise<number> {
    if (known === undefined) return askPort("thaw", signal);
    if (performance.now() < knownUntil) return known;
    knownUntil = performance.now() + PORT_KNOWN_MS;
    setTimeout(() => askPort("never", AbortSignal.timeout(PORT_KNOWN_MS)).catch(() => {}), ASK_AFTER_MS).unref();
    return known;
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
