import { describe, expect, test } from "vitest";
import { CHART_TYPES } from "../src/core/chart.js";
import { shows, useBrowser } from "./support/browser.js";
import { startApi } from "./support/http.js";
import { ALL_ONLY } from "./support/tiers.js";

const COUNTRIES = ["United States", "United Kingdom", "Germany", "Netherlands", "Switzerland", "South Africa"];
const ALIKE = ["North", "South", "East", "West"].flatMap((side) =>
  [2024, 2025].map((year) => `Quarterly revenue of the enterprise division, after tax, in the region ${side}, ${year}`),
);
const times = (count, make) => Array.from({ length: count }, (_, at) => make(at));

function block(type, names, { series = 1, value = (row, column) => 3 + ((row * 7 + column * 5) % 11) } = {}) {
  const yKeys = times(series, (at) => `Series ${at + 1}`);
  const data = names.map((name, row) => ({
    name,
    ...Object.fromEntries(yKeys.map((key, at) => [key, value(row, at)])),
  }));
  const chart = { type, data, config: {}, xKey: "name", yKeys, nameKey: "name", valueKey: yKeys[0], title: type };
  return `\`\`\`chart\n${JSON.stringify(chart)}\n\`\`\``;
}

/** Each chart's labels, and those of its texts that the edge of its drawing cuts off. */
const drawn = (page) =>
  page.locator(".plot").evaluateAll((plots) =>
    plots.map((plot) => {
      const frame = plot.getBoundingClientRect();
      const textOf = (text) => [...text.children].map((line) => line.textContent).join(" ");
      const isCut = (text) => {
        const { left, right, top, bottom } = text.getBoundingClientRect();
        return left < frame.left - 2 || right > frame.right + 2 || top < frame.top - 2 || bottom > frame.bottom + 2;
      };
      return {
        names: [...plot.querySelectorAll(".name")].map(textOf),
        ticks: [...plot.querySelectorAll("text:not(.name)")].map(textOf),
        cut: [...plot.querySelectorAll("text")].filter(isCut).map(textOf),
      };
    }),
  );

describe("the console's charts", () => {
  const open = useBrowser();

  async function draw(blocks) {
    const api = await startApi();
    await api.run(blocks.join("\n\n"), { session_id: "s" });
    const { page } = await open(`${await api.listen()}/#/session?id=s`, { viewport: { width: 390, height: 900 } });
    await page.locator(".plot .name").first().waitFor();
    await expect.poll(() => page.locator(".plot:has(.name)").count(), { timeout: 60_000 }).toBe(blocks.length);
    return page;
  }

  test("at 390 px and at 1280 px, every type shows the names of six countries whole", async () => {
    const page = await draw(CHART_TYPES.map((type) => block(type, COUNTRIES)));
    const narrow = await drawn(page);
    await page.setViewportSize({ width: 1280, height: 900 });
    await page.waitForFunction(() =>
      [...document.querySelectorAll(".plot")].every((plot) => plot.querySelector("svg").clientWidth > 600),
    );
    for (const { names, cut } of [...narrow, ...(await drawn(page))]) {
      expect(names.map((name) => name.replace(/ \d+%$/, "")).sort()).toEqual(COUNTRIES.toSorted());
      expect(cut).toEqual([]);
    }
  });

  test("long names that begin alike keep the part that tells them apart", ALL_ONLY, async () => {
    const page = await draw(CHART_TYPES.map((type) => block(type, ALIKE, { value: () => 1 })));
    for (const { names, cut } of await drawn(page)) {
      const told = names.map((name) => /(North|South|East|West), 202\d/.exec(name)?.[0]);
      expect([told.sort(), cut]).toEqual([ALIKE.map((name) => name.split("region ")[1]).sort(), []]);
    }
  });

  test("more names than fit are thinned evenly, and the chart says so", ALL_ONLY, async () => {
    const days = times(200, (at) => `Day ${at}`);
    const page = await draw([block("line", days)]);
    const every = Number(/One name in (\d+) is shown/.exec(await page.locator(".remark").textContent())[1]);
    expect((await drawn(page))[0].names).toEqual(days.filter((_, at) => at % every === 0));
  });

  test("twenty series have twenty colours, in either theme", ALL_ONLY, async () => {
    const page = await draw([block("bar-stacked", ["All"], { series: 20 })]);
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      const bars = page.locator(".recharts-rectangle");
      expect(new Set(await bars.evaluateAll((all) => all.map((it) => getComputedStyle(it).fill))).size).toBe(20);
    }
  });

  test(
    "huge, tiny and negative values get ticks that differ and fit, and a pie tells the truth about them",
    ALL_ONLY,
    async () => {
      const values = [
        (at) => 1e21 * (at + 1),
        (at) => 1e-9 * (at + 1),
        (at) => -1_000_001 - at,
        (at) => 850 - 700 * at,
      ];
      const page = await draw([
        ...values.map((value) => block("bar", ["a", "b", "c"], { value })),
        block("pie", ["most", "little", "loss"], { value: (at) => [1000, 1, -5][at] }),
      ]);
      for (const { ticks, cut } of (await drawn(page)).slice(0, -1))
        expect([new Set(ticks).size, cut]).toEqual([5, []]);
      await shows(page.locator("[data-chart=pie] :is(.remark, .legend li)"), [
        "A pie cannot show its 1 negative value.",
        ...[" most >99%", " little <1%", " loss (-5)"],
      ]);
    },
  );
});
