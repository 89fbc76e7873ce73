import { expect, test } from "vitest";
import { ChartTools } from "../src/tools/index.js";
import { HARNESSES, sandboxed } from "./support/agents.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { onceOn } from "./support/tiers.js";

describeLocal("ChartTools in a sandbox", () => {
  test.each(HARNESSES)(
    "%s is told of charts, hears what to fix, and gets the block",
    onceOn("claude"),
    async (kind) => {
      const { model, turn } = await sandboxed(kind, localSandbox(), { tools: [new ChartTools()] });
      const good = { chart_type: "bar", data: [{ x: "a", n: "1" }], config: { n: "N" }, x_key: "x" };
      const calls = [{ ...good, chart_type: "radar" }, { ...good, data: [{ x: null }] }, {}, good];
      const run = await turn(calls.map((args) => `@ create_chart ${JSON.stringify(args)}`).join("\n"));
      expect(run.tools.map(({ result }) => result)).toEqual([
        expect.stringMatching(/^Chart validation failed: chart_type is "radar"/),
        expect.stringMatching(/^Chart validation failed: "x" in data\[0\] is null/),
        expect.stringMatching(/^Chart validation failed: chart_type is missing/),
        expect.stringMatching(/^```chart\n/),
      ]);
      expect(run.content).toContain(`\n${run.tools[3].result}`);
      expect(model.requests[0].raw).toContain("You can show charts");
    },
  );
});
