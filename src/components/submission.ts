import { z } from "zod";
import { parse } from "../protocol/parse.js";
import { runOptionsSchema } from "./agent-options.js";

/** Checks what `run` or `stream` was given, before anything is stored. */
export function parseRun(
  message: unknown,
  options: unknown,
  maxMessageBytes: number,
): z.output<typeof runOptionsSchema> & { input: string } {
  const messageSchema = z
    .string()
    .regex(/\S/, "must not be empty")
    .refine(
      (text) => Buffer.byteLength(text) <= maxMessageBytes,
      `must be at most ${maxMessageBytes} bytes (maxMessageBytes)`,
    );
  return {
    input: parse(messageSchema, message, "invalid_request", "The message"),
    ...parse(runOptionsSchema, options ?? {}, "invalid_request", "The run's options"),
  };
}

/** Runs that are started without waiting would otherwise race for connections, and reach their session in any order. */
export class CallOrder {
  readonly #last = new Map<string, Promise<unknown>>();

  keep<Result>(sessionId: string, submit: () => Promise<Result>): Promise<Result> {
    const submitted = (this.#last.get(sessionId) ?? Promise.resolve()).then(submit, submit);
    const forget = (): boolean => this.#last.get(sessionId) === submitted && this.#last.delete(sessionId);
    this.#last.set(sessionId, submitted);
    submitted.then(forget, forget);
    return submitted;
  }
}
