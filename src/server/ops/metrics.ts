import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import type { Service } from "../../compose/service.js";
import type { JobStats } from "../../core/job.js";
import type { AttemptEnd } from "../../queue/attempt.js";
import type { ServedRequest } from "../app.js";

const SECONDS = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600];
const METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

let processRegistry: Registry | undefined;

/** One for all servers in the process, since its collectors can never be stopped. None keeps the process alive. */
function processMetrics(): Registry {
  if (!processRegistry) {
    processRegistry = new Registry();
    collectDefaultMetrics({ register: processRegistry });
  }
  return processRegistry;
}

/** One server's Prometheus metrics. No label takes a value that a client chose. */
export class Metrics {
  readonly #process = processMetrics();
  readonly #own = new Registry();
  readonly #attempts = this.#counter(
    "attempts_total",
    "Attempts at runs that ended here",
    "component_type component outcome code",
  );
  readonly #edits = this.#counter(
    "edits_total",
    "Tries here to commit what was written between runs",
    "component_type component outcome code",
  );
  readonly #computers = this.#counter(
    "computers_total",
    "Completed turns, by warm or cold start",
    "component_type component start",
  );
  readonly #tokens = this.#counter("tokens_total", "Model tokens used", "component_type component kind");
  readonly #modelRetries = this.#counter(
    "model_retries_total",
    "Model requests repeated in outages",
    "component_type component",
  );
  readonly #turns = this.#histogram("turn_seconds", "How long an attempt took", "component_type component outcome");
  readonly #steps = this.#histogram("step_seconds", "How long each step of an attempt took", "step");
  readonly #requests = this.#counter("http_requests_total", "Requests answered", "method route status");
  readonly #latency = this.#histogram("http_request_seconds", "Time until the answer began", "method route");

  attemptEnded(end: AttemptEnd): void {
    const { componentType: component_type, outcome, code, ms, timings, usage, resumed } = end;
    // The id of a component that is stored, or that a factory has built, may be a client's choice.
    const component = end.builtBy ?? end.componentId;
    // A busy service makes many, and they would drown the turns' times and their share of warm starts.
    if (end.runKind === "edit") {
      this.#edits.inc({ component_type, component, outcome, code: code ?? "" });
      return;
    }
    this.#attempts.inc({ component_type, component, outcome, code: code ?? end.stopReason ?? "" });
    this.#turns.observe({ component_type, component, outcome }, ms / 1000);
    for (const [step, stepMs] of Object.entries(timings)) this.#steps.observe({ step }, stepMs / 1000);
    if (end.modelRetries > 0) this.#modelRetries.inc({ component_type, component }, end.modelRetries);
    if (resumed !== undefined) this.#computers.inc({ component_type, component, start: resumed ? "warm" : "cold" });
    const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = usage;
    const kinds = {
      input: inputTokens,
      output: outputTokens,
      cache_read: cacheReadTokens,
      cache_write: cacheWriteTokens,
    };
    for (const [kind, tokens] of Object.entries(kinds))
      if (tokens > 0) this.#tokens.inc({ component_type, component, kind }, tokens);
  }

  requestAnswered({ method, route, status, ms }: ServedRequest): void {
    const labels = { method: METHODS.includes(method) ? method : "OTHER", route };
    this.#requests.inc({ ...labels, status });
    this.#latency.observe(labels, ms / 1000);
  }

  /** With no `queue`, the database did not answer: its gauges are left out rather than shown stale. */
  async text(running: number, queue: JobStats | undefined, dependencies: Service["dependencies"]): Promise<string> {
    const now = new Registry();
    const gauge = (name: string, help: string, value: number): void =>
      new Gauge({ name: `turnhold_${name}`, help, registers: [now] }).set(value);
    gauge("running_turns", "Turns that this replica is running", running);
    gauge("database_up", "Whether the database answered this scrape", queue ? 1 : 0);
    const help = "Whether a sandbox engine or a checkpoint store of this replica is up";
    const up = new Gauge({ name: "turnhold_dependency_up", help, labelNames: ["kind", "id"], registers: [now] });
    for (const { dependency, ...state } of dependencies)
      up.set({ kind: dependency.kind, id: dependency.key }, Number(state.up));
    if (queue) {
      gauge("queued_runs", "Runs that wait, on all replicas", queue.counts.PENDING ?? 0);
      gauge("paused_runs", "Runs that are paused, on all replicas", queue.counts.PAUSED ?? 0);
      gauge("oldest_queued_seconds", "The age of the oldest run that waits", queue.oldestQueuedAgeSeconds ?? 0);
    }
    return Registry.merge([this.#own, now, this.#process]).metrics();
  }

  #counter(name: string, help: string, labels: string): Counter {
    return new Counter({ name: `turnhold_${name}`, help, labelNames: labels.split(" "), registers: [this.#own] });
  }

  #histogram(name: string, help: string, labels: string): Histogram {
    const labelNames = labels.split(" ");
    return new Histogram({ name: `turnhold_${name}`, help, labelNames, buckets: SECONDS, registers: [this.#own] });
  }
}
