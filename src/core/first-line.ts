import type { Readable } from "node:stream";

/**
 * Reads one line, and leaves what follows it in the stream, which stays paused. Undefined if the stream ends first, or
 * the line is longer than `maxBytes`. To give the wait up, destroy the stream.
 */
export function firstLine(stream: Readable, maxBytes: number): Promise<string | undefined> {
  return new Promise((resolve) => {
    let held: Buffer = Buffer.alloc(0);
    const end = (line?: string, rest?: Buffer): void => {
      stream.off("readable", read).off("end", fail).off("close", fail);
      if (rest?.length) stream.unshift(rest);
      resolve(line);
    };
    const fail = (): void => end();
    function read(): void {
      held = Buffer.concat([held, stream.read() ?? Buffer.alloc(0)]);
      const at = held.subarray(0, maxBytes + 1).indexOf("\n");
      if (at >= 0) end(held.toString("utf8", 0, at), held.subarray(at + 1));
      else if (held.length > maxBytes) end();
    }
    if (stream.destroyed) resolve(undefined);
    else stream.on("readable", read).on("end", fail).on("close", fail);
  });
}
