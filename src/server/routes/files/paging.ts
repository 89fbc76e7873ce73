import { TurnholdError } from "../../../core/errors.js";
import { type Paging, rangeOf, type WirePage, wirePageMeta } from "../../../wire/fields.js";

/** All the rows up to the page are held for sorting. */
const MAX_SORTED_ROWS = 20_000;

/** One page of rows that can only be counted by going through them all. */
export async function pageOf<Row>(
  rows: AsyncIterable<Row> | Iterable<Row>,
  paging: Paging,
  order?: (a: Row, b: Row) => number,
  started = performance.now(),
): Promise<WirePage<Row>> {
  const { offset: start, limit } = rangeOf(paging);
  const end = start + limit;
  if (order && end > MAX_SORTED_ROWS) {
    const message = `A sorted list ends at ${MAX_SORTED_ROWS} rows. Name a directory or a query, or keep the default order.`;
    throw new TurnholdError("invalid_request", message);
  }
  let kept: Row[] = [];
  let total = 0;
  for await (const row of rows) {
    if (order || (total >= start && total < end)) kept.push(row);
    if (order && kept.length > 2 * end) kept = kept.sort(order).slice(0, end);
    total++;
  }
  return { data: order ? kept.sort(order).slice(start, end) : kept, meta: wirePageMeta(total, paging, started) };
}
