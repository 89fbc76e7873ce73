import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { runCampaign } from "../chaos/campaign.js";
import { History } from "../chaos/history.js";
import { FAULT_KINDS, planFor } from "../chaos/plan.js";
import { Site } from "../chaos/rig/site.js";
import { planToExpose, SABOTAGES } from "../chaos/sabotage.js";
import { validate } from "../chaos/validators/index.js";
import { packageDir } from "../src/core/folders.js";
import { describeDocker, testEngine } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

// Not in a scratch folder: after a failure, these are the evidence.
const historyOf = (name) => join(packageDir(), ".turnhold/chaos", `test-${name}.jsonl`);

describeDocker("the fault campaign", () => {
  let site: Site;
  beforeAll(async () => {
    site = await Site.open(testEngine());
  });
  afterAll(() => site.close());

  test("every promise holds through one fault of each kind", { ...ALL_ONLY, timeout: 300_000 }, async ({ signal }) => {
    const plan = planFor({ seed: 1, turns: 20, faults: FAULT_KINDS.length, harness: "light" });
    await runCampaign(site, { ...plan, turnsPerSession: 10 }, { historyFile: historyOf("faults"), signal });

    const history = History.read(historyOf("faults"));
    expect(validate(history)).toEqual({
      once: [],
      inOrder: [],
      whole: [],
      resumable: [],
      contained: [],
      kept: [],
      explained: [],
    });
    expect(new Set(history.of("fault").map(({ kind }) => kind))).toEqual(new Set(FAULT_KINDS));
    expect(history.of("run").length).toBeGreaterThan(plan.turns);
  });

  test.for(["idempotency-index", "fence", "restore", "event-indexes", "sweep", "savepoint"])(
    "replicas with the sabotage %s are caught",
    ALL_ONLY,
    async (name, { signal }) => {
      const sabotage = SABOTAGES[name];
      const history = await runCampaign(site, planToExpose(name, 1), { historyFile: historyOf(name), signal });
      expect(validate(history)[sabotage.validator]).toContainEqual(expect.stringMatching(sabotage.finding));
    },
  );
});
