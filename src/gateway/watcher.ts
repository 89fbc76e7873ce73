/** Which conversation a request belongs to: a subagent's id, or undefined for the main one. */
export type SubagentId = string | undefined;

/** A tool call in a model's reply. `input` is its arguments as the model wrote them, cut if they are long. */
export interface ReplyCall {
  id: string;
  name: string;
  input: string;
}

/** One try at a request that the turn has let through. */
export interface WatchedRequest {
  /** Nothing of the reply reaches the harness before this resolves. It never rejects. */
  mayReply: Promise<void>;
  /** Awaited before the harness gets the bytes that complete a call. A rejection breaks the reply off. */
  beforeCall?: ((call: ReplyCall) => Promise<void>) | undefined;
  /** The try is over. `answered`: the harness has had a whole reply. */
  end(answered: boolean): void;
}

/** A turn's say in its requests to the model. It hears of none that is asked beside the conversation. */
export interface RelayWatcher {
  /** Awaited before each try goes upstream. It may wait until `signal` aborts. */
  beforeRequest(asker: SubagentId, signal: AbortSignal): Promise<WatchedRequest>;
  /** Once it aborts, a request that waits out an outage comes to `beforeRequest` at once, and is held there. */
  leaving: AbortSignal;
}
