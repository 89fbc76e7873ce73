import { trace } from "@opentelemetry/api";
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { expect, test } from "vitest";
import { collect, functionAgent, newDb } from "../../test/support/agents.js";

const exporter = new InMemorySpanExporter();
new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).register();
const tracer = trace.getTracer("app");

test("a turn's steps are spans in its submitter's trace, wherever it runs, and times on its run", async () => {
  const db = newDb();
  const work = async ({ prompt }) => {
    tracer.startSpan("mine").end();
    if (prompt === "secret") throw new Error(`cannot do ${prompt}`);
    return { content: "" };
  };
  const submitter = functionAgent({ db }, work);
  const [good, bad] = await tracer.startActiveSpan("request", (span) =>
    Promise.all(["fine", "secret"].map((prompt) => submitter.submit(prompt))).finally(() => span.end()),
  );
  const elsewhere = newDb({ schema: db.schema });
  for (const { runId } of [good, bad]) await collect(functionAgent({ db: elsewhere }, work).resume(runId));
  await elsewhere.close();

  const spans = exporter.getFinishedSpans();
  const parentOf = (span) => spans.find((other) => other.spanContext().spanId === span.parentSpanContext?.spanId)?.name;
  expect(
    spans.map((span) => `${parentOf(span)} > ${span.name} ${span.attributes["error.type"] ?? "ok"}`).sort(),
  ).toEqual([
    "request > turnhold.turn harness_failed",
    "request > turnhold.turn ok",
    "turnhold.harness > mine ok",
    "turnhold.harness > mine ok",
    "turnhold.turn > turnhold.commit ok",
    "turnhold.turn > turnhold.harness harness_failed",
    "turnhold.turn > turnhold.harness ok",
    "undefined > request ok",
  ]);
  expect(JSON.stringify(spans.map(({ attributes, status, events }) => [attributes, status, events]))).not.toContain(
    "secret",
  );
  expect(Object.keys((await submitter.getRun(good.runId)).metadata.timings)).toEqual(["queue", "harness", "commit"]);
});
