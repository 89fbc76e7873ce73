import { CHART_TYPES, type Chart } from "../core/chart.js";
import { isObject } from "../core/json.js";

type Row = Chart["data"][number];
type Arguments = Record<string, unknown>;

/** Its message is for the model. */
export class ChartError extends Error {}

/** Narrower than `Number`, which also reads "", "0x10" and "Infinity". */
const DECIMAL = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

function refuse(problem: string): never {
  throw new ChartError(problem);
}

function shown(value: unknown): string {
  const json = JSON.stringify(value) ?? "missing";
  return json.length > 120 ? `${json.slice(0, 120).toWellFormed()}…` : json;
}

/** Models sometimes send a list or an object as JSON text. */
function decoded(value: unknown): unknown {
  try {
    return typeof value === "string" ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

/** Models fill an argument that they have no use for with null or "". */
function textOf(args: Arguments, name: string): string | undefined {
  const value = args[name] ?? "";
  if (typeof value !== "string") refuse(`${name} is ${shown(value)}. Give a string.`);
  return value || undefined;
}

function rowOf(row: unknown, at: number): Row {
  if (!isObject(row)) refuse(`data[${at}] is ${shown(row)}. Make each row an object, with a key for each column.`);
  for (const [key, value] of Object.entries(row)) {
    if (typeof value !== "string" && !Number.isFinite(value))
      refuse(`${shown(key)} in data[${at}] is ${shown(value)}. Use only strings and numbers in a row.`);
  }
  return row as Row;
}

function labelsOf(config: Record<string, unknown>, rows: Row[]): Chart["config"] {
  const entries = Object.entries(config).map(([key, label]) => {
    if (typeof label !== "string") refuse(`${shown(key)} in config is ${shown(label)}. Give its label as a string.`);
    if (!rows.some((row) => Object.hasOwn(row, key)))
      refuse(`config has ${shown(key)}, which is in no row. Use the columns of data: ${columnsOf(rows[0])}.`);
    return [key, { label }] as const;
  });
  return Object.fromEntries(entries);
}

function columnsOf(row: Row | undefined): string {
  return shown(Object.keys(row ?? {}));
}

function requireColumn(rows: Row[], key: string, argument: string): void {
  const at = rows.findIndex((row) => !Object.hasOwn(row, key));
  if (at >= 0)
    refuse(`data[${at}] has no ${shown(key)} (${argument}), only ${columnsOf(rows[at])}. Put it in every row.`);
}

function columnNamedBy(argument: string, args: Arguments, rows: Row[]): string {
  const key = textOf(args, argument);
  if (!key) refuse(`a ${args.chart_type} chart needs ${argument}. Give one of the columns: ${columnsOf(rows[0])}.`);
  requireColumn(rows, key, argument);
  return key;
}

function withNumbers(rows: Row[], keys: string[]): Row[] {
  const numberIn = (row: Row, key: string, at: number): number => {
    const value = row[key];
    const number = typeof value === "string" && DECIMAL.test(value.trim()) ? Number(value) : value;
    if (typeof number === "number" && Number.isFinite(number)) return number;
    refuse(`${shown(key)} in data[${at}] is ${shown(value)}. Give a plain number, with no unit or separator.`);
  };
  return rows.map((row, at) => ({ ...row, ...Object.fromEntries(keys.map((key) => [key, numberIn(row, key, at)])) }));
}

function seriesOf(args: Arguments, labelled: string[]): string[] {
  const given = decoded(args.y_keys) ?? [];
  if (given !== "" && !(Array.isArray(given) && given.every((key) => typeof key === "string")))
    refuse(`y_keys is ${shown(given)}. Give a list of column names.`);
  const keys = given.length > 0 ? [...new Set(given)] : labelled;
  if (keys.length === 0) refuse("there is no series to draw. Add a numeric column besides x_key to config or y_keys.");
  return keys;
}

/** The chart that `create_chart` was asked for. Throws a {@link ChartError} at the first thing wrong. */
export function chartOf(args: Arguments): Chart {
  const type = CHART_TYPES.find((known) => known === args.chart_type);
  if (!type) refuse(`chart_type is ${shown(args.chart_type)}. Use one of: ${CHART_TYPES.join(", ")}.`);
  const [data, labels] = [decoded(args.data), decoded(args.config)];
  if (!Array.isArray(data) || data.length === 0) refuse(`data is ${shown(data)}. Give a list of at least one row.`);
  if (!isObject(labels) || Object.keys(labels).length === 0)
    refuse(`config is ${shown(labels)}. Give an object with the label of each series, such as {"sales": "Sales"}.`);

  const rows = data.map(rowOf);
  const config = labelsOf(labels, rows);
  const captions = { title: textOf(args, "title"), description: textOf(args, "description") };
  if (type === "pie") {
    const [nameKey, valueKey] = [columnNamedBy("name_key", args, rows), columnNamedBy("value_key", args, rows)];
    const slices = withNumbers(rows, [valueKey]);
    if (!Object.hasOwn(config, valueKey)) refuse(`config has no label for ${shown(valueKey)} (value_key). Add one.`);
    return { type, data: slices, config, ...captions, nameKey, valueKey };
  }
  const xKey = columnNamedBy("x_key", args, rows);
  const labelled = Object.keys(config).filter((key) => key !== xKey);
  const yKeys = seriesOf(args, labelled);
  for (const key of yKeys) requireColumn(rows, key, "a series");
  return { type, data: withNumbers(rows, yKeys), config, ...captions, xKey, yKeys };
}
