import type { Duplex } from "node:stream";

/** Reads the server's name off the start of a TLS connection (RFC 8446, 4.1.2 and 5.1; RFC 6066, 3). */

const HANDSHAKE_RECORD = 22;
const CLIENT_HELLO = 1;
const SERVER_NAME = 0;

/** Real ones take about 2 KiB with post-quantum keys. */
const MAX_HELLO_BYTES = 32 * 1024;
const MAX_RECORDS = 64;
/** Each piece has the opening read again from its start. */
const MAX_OPENING_PIECES = 64;

export type ConnectionStart =
  { type: "incomplete" } | { type: "other" } | { type: "tls"; serverName: string | undefined };

/** Splits off a field that follows its own length. Throws a RangeError if the field is cut short. */
function field(bytes: Buffer, lengthBytes: number): [value: Buffer, rest: Buffer] {
  const end = lengthBytes + bytes.readUIntBE(0, lengthBytes);
  if (end > bytes.length) throw new RangeError("cut short");
  return [bytes.subarray(lengthBytes, end), bytes.subarray(end)];
}

/** Undefined unless there is exactly one name: of two, the server might read the one that was not checked. */
function serverNameIn(message: Buffer): string | undefined {
  try {
    // The version and the random bytes, then the session id, the ciphers and the compression methods.
    let rest = field(message.subarray(1), 3)[0].subarray(34);
    for (const lengthBytes of [1, 2, 1]) rest = field(rest, lengthBytes)[1];
    const names: string[] = [];
    for (let [extensions] = field(rest, 2); extensions.length > 0; ) {
      const [data, next] = field(extensions.subarray(2), 2);
      if (extensions.readUInt16BE(0) === SERVER_NAME) {
        const [name, more] = field(field(data, 2)[0].subarray(1), 2);
        if (more.length > 0) return undefined;
        names.push(name.toString("latin1"));
      }
      extensions = next;
    }
    return message[0] === CLIENT_HELLO && names.length === 1 ? names[0] : undefined;
  } catch {
    return undefined;
  }
}

/** What the first bytes of a tunnel are. A hello may be spread over several records. */
function readOpening(bytes: Buffer): ConnectionStart {
  if (bytes.length > 0 && bytes[0] !== HANDSHAKE_RECORD) return { type: "other" };
  let message = Buffer.alloc(0);
  let rest = bytes;
  for (let records = 0; records < MAX_RECORDS; records++) {
    if (rest.length < 5 || rest.length < 5 + rest.readUInt16BE(3)) {
      if (bytes.length > MAX_HELLO_BYTES) break;
      return { type: "incomplete" };
    }
    if (rest[0] !== HANDSHAKE_RECORD) break;
    const [fragment, next] = field(rest.subarray(3), 2);
    message = Buffer.concat([message, fragment]);
    rest = next;
    if (message.length >= 4 && message.length >= 4 + message.readUIntBE(1, 3)) {
      return { type: "tls", serverName: serverNameIn(message) };
    }
  }
  return { type: "tls", serverName: undefined };
}

/** Waits until the client has said enough to tell what it speaks, and puts those bytes back. */
export function peek(client: Duplex): Promise<ConnectionStart> {
  return new Promise((resolve) => {
    let bytes = Buffer.alloc(0);
    let pieces = 0;
    const onData = (chunk: Buffer): void => {
      bytes = Buffer.concat([bytes, chunk]);
      const opening = readOpening(bytes);
      if (opening.type === "incomplete" && ++pieces < MAX_OPENING_PIECES) return;
      client.pause().off("data", onData).unshift(bytes);
      resolve(opening);
    };
    const gone = (): void => resolve({ type: "incomplete" });
    client.on("data", onData).once("end", gone).once("close", gone).resume();
    if (client.readableEnded || client.destroyed) gone();
  });
}
