import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";

/**
 * Gives a function that takes the steps which have ended since its last call, with their milliseconds. A run's own
 * `timings` are stored by its commit, and so lack the end of that. They also have one figure for all its savepoints.
 */
export function recordSpans(): () => [step: string, ms: number][] {
  const exporter = new InMemorySpanExporter();
  new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
  return () => {
    const spans = exporter.getFinishedSpans();
    exporter.reset();
    return spans.map(({ name, duration: [seconds, nanoseconds] }) => [
      name.replace("turnhold.", ""),
      seconds * 1000 + nanoseconds / 1e6,
    ]);
  };
}
