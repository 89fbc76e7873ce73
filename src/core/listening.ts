import { once } from "node:events";
import { connect } from "node:net";
import { systemCodeOf } from "./errors.js";

/** Whether someone listens on a Unix socket. Undefined if it neither accepts nor refuses, as when it is not there. */
export function isListening(path: string): Promise<boolean | undefined> {
  const socket = connect(path);
  return once(socket, "connect")
    .then(() => true)
    .catch((error: unknown) => (systemCodeOf(error) === "ECONNREFUSED" ? false : undefined))
    .finally(() => socket.destroy());
}
