export const DEFAULT_MAX_TOOL_OUTPUT_BYTES = 256 * 1024;

/** Cuts a tool's output to at most `maxBytes` of UTF-8, the mark included, so that cutting twice changes nothing. */
export function cutToolOutput(output: string, maxBytes: number): string {
  const size = Buffer.byteLength(output);
  if (size <= maxBytes) return output;
  const mark = `\n[output cut: ${size} bytes in all]`;
  const room = new Uint8Array(Math.max(0, maxBytes - mark.length));
  const { read } = new TextEncoder().encodeInto(output, room);
  return output.slice(0, read) + mark;
}
