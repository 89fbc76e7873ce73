/** What both ends of the guest stream must agree on below the messages. */

/** Raised when host and guest can no longer understand each other, so that users are told to rebuild their image. */
export const GUEST_PROTOCOL_VERSION = "1";

export const VERSION_HEADER = "turnhold-protocol";

/** The trailer that ends every call: an `Outcome`, as JSON in base64. */
export const OUTCOME_TRAILER = "turnhold-outcome";

/** HTTP/2's default window of 64 KiB would make a checkpoint wait on a round trip at every step. */
export const HTTP2_OPTIONS = { settings: { initialWindowSize: 1 << 20, enablePush: false }, maxSessionMemory: 256 };
export const SESSION_WINDOW_BYTES = 8 << 20;
