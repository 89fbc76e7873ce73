import { expect, test } from "vitest";
import { CHART_TYPES, chartSchema } from "../core/chart.js";
import { HostTools } from "../turn/host-tools.js";
import { ChartTools } from "./index.js";

const tools = new HostTools([new ChartTools()], "test");
const context = { signal: new AbortController().signal };
const call = (args) => tools.run({ id: "1", name: "create_chart", args }, context);
const chartIn = ({ result }) => JSON.parse(/^```chart\n([^`]*)\n```$/.exec(result)[1]);

const data = [
  { year: "2024", sales: " 1.5e1 ", cost: 4 },
  { year: "2025", sales: 20, cost: "-3" },
];
const bar = { chart_type: "bar", data, config: { year: "Year", sales: "Sales", cost: "Cost" }, x_key: "year" };
const pie = { chart_type: "pie", data, config: { sales: "Sales" }, name_key: "year", value_key: "sales" };

test("each type gives a block that the chart schema reads, with numbers in its series and nowhere else", async () => {
  const rows = [
    { year: "2024", sales: 15, cost: 4 },
    { year: "2025", sales: 20, cost: -3 },
  ];
  const config = { year: { label: "Year" }, sales: { label: "Sales" }, cost: { label: "Cost" } };
  for (const type of CHART_TYPES.filter((type) => type !== "pie")) {
    const chart = { type, data: rows, config, title: "T", xKey: "year", yKeys: ["sales", "cost"] };
    const { result } = await call({ ...bar, chart_type: type, title: "T" });
    expect(result).toBe(`\`\`\`chart\n${JSON.stringify(chart, null, 2)}\n\`\`\``);
    expect(chartSchema.parse(chart)).toEqual(chart);
  }
  expect(chartSchema.parse(chartIn(await call({ ...pie, description: "D" })))).toEqual({
    type: "pie",
    data: [rows[0], data[1]],
    config: { sales: { label: "Sales" } },
    description: "D",
    nameKey: "year",
    valueKey: "sales",
  });
  expect(chartIn(await call({ ...bar, y_keys: ["cost", "cost"] })).yKeys).toEqual(["cost"]);
});

test("fillers and arguments sent as JSON text give the same chart", async () => {
  const sloppy = { ...bar, data: JSON.stringify(data), title: null, name_key: "", y_keys: [] };
  expect(await call(sloppy)).toEqual(await call(bar));
});

test("backticks in a key, a value, a label or a title survive and do not end the fence", async () => {
  const evil = "a\n```\n\\`b";
  const args = { data: [{ x: evil, [evil]: 1 }], config: { [evil]: evil }, x_key: "x", title: evil };
  expect(chartIn(await call({ ...bar, ...args }))).toMatchObject({
    data: args.data,
    config: { [evil]: { label: evil } },
    title: evil,
  });
});

test.each([
  [{}, "chart_type is missing"],
  [{ ...bar, chart_type: "radar", data: [] }, 'chart_type is "radar". Use one of: bar,'],
  [{ ...bar, data: [] }, "data is []"],
  [{ ...bar, data: "a,b" }, 'data is "a,b"'],
  [{ ...bar, config: {} }, "config is {}"],
  [{ ...bar, data: [[1]] }, "data[0] is [1]"],
  [{ ...bar, data: [data[0], { year: true }] }, '"year" in data[1] is true'],
  [{ ...bar, data: [{ year: null }] }, '"year" in data[0] is null'],
  [{ ...bar, data: [{ year: { a: 1 } }] }, '"year" in data[0] is {"a":1}'],
  [{ ...bar, config: { sales: { label: "Sales" } } }, "Give its label as a string"],
  [{ ...bar, config: { toString: "X" } }, 'config has "toString", which is in no row'],
  [{ ...bar, title: 5 }, "title is 5"],
  [{ ...pie, name_key: undefined }, "a pie chart needs name_key"],
  [{ ...pie, value_key: null }, "a pie chart needs value_key"],
  [{ ...pie, data: [data[0], { year: "x" }] }, 'data[1] has no "sales" (value_key)'],
  [{ ...pie, data: [{ year: "x", sales: "12%" }] }, '"sales" in data[0] is "12%"'],
  [{ ...pie, value_key: "cost" }, 'config has no label for "cost"'],
  [{ ...bar, x_key: undefined }, "a bar chart needs x_key"],
  [{ ...bar, x_key: "month" }, 'data[0] has no "month" (x_key)'],
  [{ ...bar, config: { year: "Year" } }, "there is no series to draw"],
  [{ ...bar, y_keys: "sales" }, "Give a list of column names"],
  [{ ...bar, y_keys: ["profit"] }, 'data[0] has no "profit"'],
  ...["", "0x10", "1e999", "1,200"].map((sales) => [{ ...bar, data: [{ ...data[0], sales }] }, "Give a plain number"]),
])("fault %# is returned as text that says what to fix", async (args, expected) => {
  const { result, isError } = await call(args);
  expect(result).toMatch(/^Chart validation failed: /);
  expect(result).toContain(expected);
  expect(isError).toBe(false);
});

test("the model is told the types and what is required, with no union or reference", () => {
  const [{ inputSchema }] = tools.specs;
  expect(inputSchema.required).toEqual(["chart_type", "data", "config"]);
  expect(inputSchema.properties.chart_type.enum).toHaveLength(7);
  for (const { type } of Object.values(inputSchema.properties)) expect(type).toMatch(/^(string|array|object)$/);
  expect(JSON.stringify(inputSchema)).not.toMatch(/anyOf|\$ref|propertyNames/);
});
