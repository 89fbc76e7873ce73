import { join, resolve } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { packageDir } from "../src/core/folders.js";
import { namedOrNewEngine } from "../test/support/docker-engine.js";
import { runCampaign } from "./campaign.js";
import { History } from "./history.js";
import { type Plan, planFor } from "./plan.js";
import type { SabotageName } from "./replica/sabotages.js";
import { figuresOf, findingsOf } from "./report.js";
import { Site } from "./rig/site.js";
import { planToExpose, SABOTAGES } from "./sabotage.js";
import { validate } from "./validators/index.js";

function count(text: string): number {
  if (/^\d{1,9}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Give a whole number.");
}

const flags = new Command("npm run chaos --")
  .description("Drives three replicas under faults, and checks the promises against what happened.")
  .option("--seed <n>", "decides the clients' choices and the faults", count, 1)
  .option("--turns <n>", "at least this many turns", count, 1000)
  .option("--faults <n>", "spread over the turns", count, 30)
  .option("--minutes <n>", "stop short after this long, and check what was done", count)
  .addOption(
    new Option("--harness <kind>", "real is Claude Code and Codex").choices(["light", "real"]).default("light"),
  )
  .addOption(
    new Option("--break <safeguard>", "take it out of the replicas, and succeed if its validator notices")
      .choices([...Object.keys(SABOTAGES), "all"])
      .conflicts(["turns", "faults", "minutes", "harness"]),
  )
  .option("--check <history>", "only validate the history of an earlier campaign")
  .parse()
  .opts<Pick<Plan, "seed" | "turns" | "faults" | "minutes" | "harness"> & { break?: string; check?: string }>();

const interrupt = new AbortController();
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => interrupt.abort());

function judge(history: History): boolean {
  const verdict = validate(history);
  console.log([...figuresOf(history), "", ...findingsOf(verdict)].join("\n"));
  return Object.values(verdict).flat().length === 0;
}

function run(site: Site, plan: Plan, name: string): Promise<History> {
  const historyFile = join(packageDir(), ".turnhold", "chaos", `${name}-${plan.seed}.jsonl`);
  console.error(`Recording to ${historyFile}`);
  const onProgress = (history: History): void =>
    console.error(`  ${history.of("followed").length} turns, ${history.of("fault").length} faults`);
  return runCampaign(site, plan, { historyFile, signal: interrupt.signal, onProgress });
}

async function expose(site: Site, wanted: string): Promise<boolean> {
  let all = true;
  for (const [name, sabotage] of Object.entries(SABOTAGES)) {
    if (wanted !== "all" && wanted !== name) continue;
    const verdict = validate(await run(site, planToExpose(name as SabotageName, flags.seed), name));
    const finding = verdict[sabotage.validator].find((text) => sabotage.finding.test(text));
    console.log(`${name}: ${finding ? `caught by ${sabotage.validator}: ${finding}` : "NOT CAUGHT"}`);
    all &&= finding !== undefined;
  }
  return all;
}

async function campaign(): Promise<boolean> {
  const { seed, turns, faults, minutes, harness } = flags;
  const engine = await namedOrNewEngine();
  let site: Site | undefined;
  try {
    site = await Site.open({ host: engine.dockerHost, image: engine.image });
    if (flags.break) return await expose(site, flags.break);
    return judge(await run(site, planFor({ seed, turns, faults, minutes, harness }), harness));
  } catch (error) {
    if (interrupt.signal.aborted) return false;
    throw error;
  } finally {
    await site?.close();
    await engine.stop();
  }
}

process.exitCode = (flags.check ? judge(History.read(resolve(flags.check))) : await campaign()) ? 0 : 1;
