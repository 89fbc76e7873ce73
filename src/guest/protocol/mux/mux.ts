import type { Readable, Writable } from "node:stream";
import { TurnholdError } from "../../../core/errors.js";
import { Channel, type ChannelErrors } from "./channel.js";
import { encodeFrame, FRAME, type Frame, FrameReader, GUEST_PROTOCOL_VERSION, misbehaved } from "./frames.js";

/** Each channel has one frame waiting at most, so only a peer that talks without listening gets near this. */
const MAX_UNSENT_BYTES = 32 * 2 ** 20;

export interface MuxOptions {
  input: Readable;
  output: Writable;
  /** The host numbers its channels odd, and the guest even. */
  side: "host" | "guest";
  /** How many channels the other side may have open. */
  maxAccepted: number;
  /** What may wait to be sent before the other side counts as not reading. Default 32 MiB. */
  maxUnsentBytes?: number;
  errors?: ChannelErrors;
  accept(route: string, channel: Channel): void;
}

/**
 * Many byte streams over a computer's one. Not HTTP/2: Node's aborts the whole process on some sequences of frames,
 * and the other end of this stream is not trusted. Here, any fault closes this mux and nothing else.
 */
export class Mux {
  /** Resolves when the mux has closed, with the reason if there was one beyond the end of the stream. */
  readonly closed: Promise<Error | undefined>;
  readonly #options: MuxOptions;
  readonly #channels = new Map<number, Channel>();
  readonly #accepted = new Set<Channel>();
  #resolve: (reason: Error | undefined) => void = () => {};
  #open = true;
  #greeted = false;
  #nextId: number;

  constructor(options: MuxOptions) {
    const { input, output, side } = options;
    this.#options = options;
    this.#nextId = side === "host" ? 1 : 2;
    this.closed = new Promise((resolve) => {
      this.#resolve = resolve;
    });
    const reader = new FrameReader();
    input.on("data", (chunk: Buffer) => {
      try {
        for (const frame of reader.read(chunk)) if (this.#open) this.#receive(frame);
      } catch (error) {
        this.close(error as Error);
      }
    });
    const ended = (): void => this.close();
    input.on("end", ended).on("close", ended).on("error", ended);
    output.on("error", ended);
    if (input.destroyed) ended();
    this.#send({ type: FRAME.hello, channel: 0, payload: Buffer.from(GUEST_PROTOCOL_VERSION) });
  }

  get isOpen(): boolean {
    return this.#open;
  }

  /** On a closed mux, the channel is closed too. */
  open(route: string): Channel {
    const id = this.#nextId;
    // A connection between replicas can outlast the four bytes of an id.
    do this.#nextId = (this.#nextId + 2) % 2 ** 32;
    while (this.#channels.has(this.#nextId));
    this.#send({ type: FRAME.open, channel: id, payload: Buffer.from(route) });
    const channel = this.#add(id);
    return this.#open ? channel : channel.destroy(this.#options.errors?.lost(undefined));
  }

  close(reason?: Error): void {
    if (!this.#open) return;
    this.#open = false;
    this.#resolve(reason);
    for (const channel of this.#channels.values()) channel.destroy(this.#options.errors?.lost(reason));
    this.#options.output.uncork();
    this.#options.input.destroy();
    this.#options.output.destroy();
  }

  #add(id: number): Channel {
    const channel = new Channel(
      (type, payload, sent) => this.#send({ type, channel: id, payload }, sent),
      this.#options.errors,
    );
    this.#channels.set(id, channel);
    return channel.once("close", () => this.#channels.delete(id));
  }

  #send(frame: Frame, sent?: () => void): void {
    const { output, maxUnsentBytes = MAX_UNSENT_BYTES } = this.#options;
    if (output.writableLength > maxUnsentBytes) this.close(misbehaved("stopped reading its stream"));
    if (!this.#open) return;
    // One write for all of this turn of the event loop: each wakes every process between here and the other side.
    if (!output.writableCorked) {
      output.cork();
      setImmediate(() => output.uncork());
    }
    output.write(encodeFrame(frame), sent && (() => sent()));
  }

  #receive(frame: Frame): void {
    if ((frame.type === FRAME.hello) === this.#greeted) throw misbehaved("did not begin with one greeting");
    if (frame.type === FRAME.hello) this.#greet(frame.payload.toString());
    else if (frame.type === FRAME.open) this.#accept(frame);
    // A frame for an unknown channel was on its way when that channel was reset.
    else this.#channels.get(frame.channel)?.receive(frame);
  }

  #greet(version: string): void {
    this.#greeted = true;
    if (version === GUEST_PROTOCOL_VERSION) return;
    const message = "The image holds another version of turnhold's guest. Rebuild it with: turnhold image build";
    throw new TurnholdError("guest_incompatible", message);
  }

  #accept({ channel: id, payload }: Frame): void {
    const { maxAccepted, accept } = this.#options;
    if (id % 2 === this.#nextId % 2 || this.#channels.has(id))
      throw misbehaved("opened a channel that was not its own");
    if (this.#accepted.size >= maxAccepted) this.#makeRoom();
    const channel = this.#add(id);
    this.#accepted.add(channel.once("close", () => this.#accepted.delete(channel)));
    accept(payload.toString(), channel);
  }

  /** A channel closes here later than on the other side, which is not at fault for that. The oldest such gives way. */
  #makeRoom(): void {
    const accepted = [...this.#accepted];
    const left = accepted.find(({ destroyed }) => destroyed) ?? accepted.find(({ isLeftByPeer }) => isLeftByPeer);
    if (!left) throw misbehaved(`held more than ${this.#options.maxAccepted} connections to the host`);
    this.#accepted.delete(left.destroy());
  }
}
