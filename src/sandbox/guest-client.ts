import { addAbortListener } from "node:events";
import type { Duplex } from "node:stream";
import { StringDecoder } from "node:string_decoder";
import type { z } from "zod";
import { TurnholdError } from "../core/errors.js";
import type { OutputName } from "../core/exec.js";
import { firstLine } from "../core/first-line.js";
import type { EmitTurnEvent } from "../core/turn.js";
import type { HoldCall, HoldReply } from "../guest/protocol/messages.js";
import {
  type CaptureCall,
  type ExecCall,
  type ExecReply,
  execReplySchema,
  type GuestRoute,
  type HelloCall,
  type HelloReply,
  helloReplySchema,
  holdReplySchema,
  outcomeSchema,
  streamedExecSchema,
  type TrimReply,
  type TurnEnd,
  trimReplySchema,
  turnReplySchema,
} from "../guest/protocol/messages.js";
import { misbehaved } from "../guest/protocol/mux/frames.js";
import type { RemotesCall } from "../guest/protocol/remotes.js";
import {
  type ActivityCall,
  type ActivityReply,
  type AttachCall,
  type AwakeCall,
  activityReplySchema,
  type NoticeCall,
  type ServicesCall,
} from "../guest/protocol/services.js";
import type { TrustCall } from "../guest/protocol/trust.js";
import type { TurnHost, TurnRequest } from "../harness/turn.js";
import { type GuestStream, refuse } from "./guest-stream.js";
import { jsonLines, parseGuestJson } from "./json-lines.js";
import { GuestQuestions } from "./questions.js";

const MAX_SMALL_MESSAGE_BYTES = 1024;
const MAX_OUTCOME_BYTES = 32 * 1024;
const MAX_EXEC_PIECE_BYTES = 128 * 1024;
const MAX_TURN_MESSAGE_BYTES = 16 * 2 ** 20;

/** The guest's routes as functions. Every answer is bounded and parsed: the agent can imitate its guest. */
export class GuestClient {
  readonly #stream: GuestStream;

  constructor(stream: GuestStream) {
    this.#stream = stream;
  }

  hello(call: HelloCall, signal?: AbortSignal): Promise<HelloReply> {
    return this.#ask("hello", call, helloReplySchema, MAX_SMALL_MESSAGE_BYTES, signal);
  }

  exec(call: ExecCall, signal?: AbortSignal): Promise<ExecReply> {
    // Two outputs, each a third larger in base64.
    return this.#ask("exec", call, execReplySchema, 3 * call.maxOutputBytes + MAX_SMALL_MESSAGE_BYTES, signal);
  }

  /** Gives `onOutput` the command's standard output as it comes, as text, and with `streamsErrors` its errors. */
  async execStreaming(
    call: ExecCall,
    onOutput: (text: string, stream: OutputName) => Promise<void>,
    signal: AbortSignal,
  ): Promise<ExecReply> {
    const reply = this.#stream.call("exec", [JSON.stringify({ ...call, streams: true })], signal);
    const decoders = { stdout: new StringDecoder(), stderr: new StringDecoder() };
    let end: ExecReply | undefined;
    for await (const message of jsonLines(reply, streamedExecSchema, 2 * call.maxOutputBytes + MAX_EXEC_PIECE_BYTES)) {
      if (end) throw misbehaved("spoke after the end of a command");
      if ("piece" in message) {
        const stream = message.isError ? "stderr" : "stdout";
        await onOutput(decoders[stream].write(Buffer.from(message.piece, "base64")), stream);
      } else end = message;
    }
    for (const stream of ["stdout", "stderr"] as const) {
      // The output ended in the middle of a character.
      const rest = decoders[stream].end();
      if (rest) await onOutput(rest, stream);
    }
    if (!end) throw misbehaved("did not answer exec");
    return end;
  }

  /** Ends all commands, and empties HOME's package caches if it is near a limit. Rejects if it is full all the same. */
  trim(signal: AbortSignal): Promise<TrimReply> {
    return this.#ask("trim", {}, trimReplySchema, MAX_SMALL_MESSAGE_BYTES, signal);
  }

  /** A question that `host` fails to answer fails the turn. */
  async turn(request: TurnRequest, emit: EmitTurnEvent, signal: AbortSignal, host?: TurnHost): Promise<TurnEnd> {
    const failed = new AbortController();
    const questions = host && new GuestQuestions(host, (error) => failed.abort(error));
    this.#stream.onAsk = questions?.accept ?? refuse;
    try {
      return await this.#turn(request, emit, AbortSignal.any([signal, failed.signal]));
    } finally {
      this.#stream.onAsk = refuse;
      questions?.close();
    }
  }

  /** Has the running turn stop, and end with what it has. */
  interrupt(signal: AbortSignal): Promise<void> {
    return this.#tell("interrupt", ["{}"], signal);
  }

  remotes(call: RemotesCall, signal: AbortSignal): Promise<void> {
    return this.#tell("remotes", [JSON.stringify(call)], signal);
  }

  trust(call: TrustCall, signal: AbortSignal): Promise<void> {
    return this.#tell("trust", [JSON.stringify(call)], signal);
  }

  hold(call: HoldCall, signal: AbortSignal): Promise<HoldReply> {
    return this.#ask("hold", call, holdReplySchema, MAX_TURN_MESSAGE_BYTES, signal);
  }

  unpack(entries: AsyncIterable<Uint8Array | string>, signal: AbortSignal): Promise<void> {
    return this.#tell("unpack", entries, signal);
  }

  services(call: ServicesCall, signal: AbortSignal): Promise<void> {
    if (Object.keys(call.services).length > 0) this.#stream.expectConnections();
    return this.#tell("services", [JSON.stringify(call)], signal);
  }

  awake(call: AwakeCall, signal: AbortSignal): Promise<void> {
    return this.#tell("awake", [JSON.stringify(call)], signal);
  }

  activity(call: ActivityCall, signal: AbortSignal): Promise<ActivityReply> {
    return this.#ask("activity", call, activityReplySchema, MAX_SMALL_MESSAGE_BYTES, signal);
  }

  notice(call: NoticeCall, signal: AbortSignal): Promise<void> {
    return this.#tell("notice", [JSON.stringify(call)], signal);
  }

  /** Resolves once the guest has accepted. The signal is only for that wait, and the stream is the caller's to end. */
  async attach(call: AttachCall, signal: AbortSignal): Promise<Duplex> {
    signal.throwIfAborted();
    if (call.type === "terminal") this.#stream.expectConnections();
    const channel = this.#stream.open("attach");
    channel.write(`${JSON.stringify(call)}\n`);
    const givingUp = addAbortListener(signal, () => channel.destroy());
    try {
      const line = await firstLine(channel, MAX_OUTCOME_BYTES);
      signal.throwIfAborted();
      if (line === undefined) throw new TurnholdError("computer_lost", "The computer has gone. Try again.");
      const { failure } = parseGuestJson(outcomeSchema, Buffer.from(line));
      if (failure) throw new TurnholdError(failure.code, failure.message);
      return channel;
    } catch (error) {
      channel.destroy();
      throw error;
    } finally {
      givingUp[Symbol.dispose]();
    }
  }

  async #turn(request: TurnRequest, emit: EmitTurnEvent, signal: AbortSignal): Promise<TurnEnd> {
    const reply = this.#stream.call("turn", [JSON.stringify(request)], signal);
    let end: TurnEnd | undefined;
    // A control character takes six bytes in JSON.
    for await (const message of jsonLines(
      reply,
      turnReplySchema,
      MAX_TURN_MESSAGE_BYTES + 6 * request.maxToolOutputBytes,
    )) {
      if (end) throw misbehaved("spoke after the end of its turn");
      if (message.type === "end") end = message;
      else await emit(message);
    }
    if (!end) throw misbehaved("ended a turn without a result");
    return end;
  }

  capture(call: CaptureCall, signal?: AbortSignal): AsyncIterable<Uint8Array> {
    return this.#stream.call("capture", [JSON.stringify(call)], signal);
  }

  restore(checkpoint: AsyncIterable<Uint8Array> | Uint8Array[], signal?: AbortSignal): Promise<void> {
    return this.#tell("restore", checkpoint, signal);
  }

  /** Hands over each connection made to the gateway port in the computer, for as long as the computer lasts. */
  onConnection(accept: (connection: Duplex) => void): void {
    this.#stream.onConnection = accept;
  }

  async #tell(...[route, body, signal]: Parameters<GuestStream["call"]>): Promise<void> {
    for await (const _ of this.#stream.call(route, body, signal)) throw misbehaved(`answered ${route}`);
  }

  async #ask<Schema extends z.ZodType>(
    route: GuestRoute,
    call: object,
    schema: Schema,
    maxBytes: number,
    signal?: AbortSignal,
  ): Promise<z.output<Schema>> {
    let answer: z.output<Schema> | undefined;
    for await (const message of jsonLines(this.#stream.call(route, [JSON.stringify(call)], signal), schema, maxBytes)) {
      if (answer !== undefined) throw misbehaved(`answered ${route} twice`);
      answer = message;
    }
    if (answer === undefined) throw misbehaved(`did not answer ${route}`);
    return answer;
  }
}
