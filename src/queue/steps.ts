import { type Context, context, propagation, ROOT_CONTEXT, type Span, SpanStatusCode, trace } from "@opentelemetry/api";
import { type ErrorCode, toFailure } from "../core/errors.js";
import type { Claim } from "./claim.js";

/** Without an OpenTelemetry SDK in the process, none of its calls does anything. */
const tracer = (): ReturnType<typeof trace.getTracer> => trace.getTracer("turnhold");

const tenths = (ms: number): number => Math.round(ms * 10) / 10;

/** The caller's trace, in a form that can be stored with its run. */
export function currentTrace(): Record<string, string> | undefined {
  const carrier: Record<string, string> = {};
  // Baggage is the application's own, and may be nothing that it wants in a database.
  propagation.inject(propagation.deleteBaggage(context.active()), carrier);
  return Object.keys(carrier).length > 0 ? carrier : undefined;
}

/** Spans name a failure by its code alone: a message may quote a prompt. */
function close(span: Span, code: ErrorCode | undefined): void {
  if (code) span.setAttribute("error.type", code).setStatus({ code: SpanStatusCode.ERROR });
  span.end();
}

/** The steps of one attempt: their times for the run's metadata, and a span for each. */
export class StepTimings {
  readonly #timings: Record<string, number>;
  readonly #open = new Map<string, number>();
  readonly #started = performance.now();
  readonly #span: Span;
  readonly #context: Context;

  constructor({ runId, sessionId, componentId, attempt, request, queuedMs }: Claim) {
    const parent = propagation.extract(ROOT_CONTEXT, request.trace ?? {});
    const attributes = {
      "turnhold.run.id": runId,
      "turnhold.session.id": sessionId,
      "turnhold.component.id": componentId,
      "turnhold.attempt": attempt,
    };
    this.#timings = { queue: tenths(Math.max(0, queuedMs)) };
    this.#span = tracer().startSpan("turnhold.turn", { attributes }, parent);
    this.#context = trace.setSpan(parent, this.#span);
  }

  /** Milliseconds by step. One that is still going on counts up to now. */
  get timings(): Record<string, number> {
    const soFar = [...this.#open].map(([name, started]) => [name, tenths(performance.now() - started)]);
    return { ...this.#timings, ...Object.fromEntries(soFar) };
  }

  run<Result>(name: string, work: () => Promise<Result>): Promise<Result> {
    const started = performance.now();
    this.#open.set(name, started);
    return tracer().startActiveSpan(`turnhold.${name}`, {}, this.#context, async (span) => {
      let code: ErrorCode | undefined;
      try {
        return await work();
      } catch (error) {
        // A cancel is no fault.
        if (!(error instanceof DOMException)) code = toFailure(error).code;
        throw error;
      } finally {
        this.#open.delete(name);
        this.#timings[name] = tenths(performance.now() - started);
        close(span, code);
      }
    });
  }

  /** Gives the milliseconds that the whole attempt took. */
  end(outcome: string, code: ErrorCode | undefined): number {
    close(this.#span.setAttribute("turnhold.outcome", outcome), code);
    return performance.now() - this.#started;
  }
}
