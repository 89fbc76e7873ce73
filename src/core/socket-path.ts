/** The size of `sun_path` on macOS, the smallest, less its terminator. The system would cut a longer path short. */
const LONGEST_SOCKET_PATH = 103;

export const fitsSocketPath = (path: string): boolean => Buffer.byteLength(path) <= LONGEST_SOCKET_PATH;
