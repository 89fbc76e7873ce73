import type { Socket } from "node:net";
import { Duplex } from "node:stream";

const HEADER_BYTES = 8;
const STDOUT = 1;

/**
 * A container's stdin and stdout as one stream. Without a TTY, Docker frames its output: a byte for the channel, and
 * the length in bytes 4 to 7. Payloads are passed on as they arrive, so a frame's size never costs memory.
 */
export function demultiplex(socket: Socket, onStderr: (bytes: Buffer) => void): Duplex {
  let header: Buffer = Buffer.alloc(0);
  let channel = STDOUT;
  let remaining = 0;

  const stream = new Duplex({
    allowHalfOpen: false,
    read: () => void socket.resume(),
    write: (chunk: Buffer, _encoding, done) => void socket.write(chunk, done),
    writev: (chunks, done) => void socket.write(Buffer.concat(chunks.map(({ chunk }) => chunk)), done),
    final(done) {
      socket.end();
      done();
    },
    destroy(error, done) {
      socket.destroy();
      done(error);
    },
  });

  socket.on("data", (data: Buffer) => {
    for (let at = 0; at < data.length; ) {
      const part = data.subarray(at, at + (remaining || HEADER_BYTES - header.length));
      at += part.length;
      if (remaining > 0) {
        remaining -= part.length;
        if (channel !== STDOUT) onStderr(part);
        else if (!stream.push(part)) socket.pause();
        continue;
      }
      header = Buffer.concat([header, part]);
      if (header.length < HEADER_BYTES) continue;
      channel = header.readUInt8(0);
      remaining = header.readUInt32BE(4);
      header = Buffer.alloc(0);
    }
  });
  socket.on("end", () => {
    if (remaining > 0 || header.length > 0) stream.destroy(new Error("Docker's stream ended inside a frame"));
    else stream.push(null);
  });
  socket.on("error", (error) => stream.destroy(error));
  // The guest may fail before the caller has the stream. The error stays readable in `stream.errored`.
  stream.on("error", () => {});
  return stream;
}
