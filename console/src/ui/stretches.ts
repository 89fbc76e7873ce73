/** Each stretch of neighbours for which `joins` holds becomes one list, and any other item a list of its own. */
export function stretchesOf<Item>(items: Item[], joins: (last: Item, next: Item) => boolean): [Item, ...Item[]][] {
  const stretches: [Item, ...Item[]][] = [];
  for (const item of items) {
    const open = stretches.at(-1);
    if (open && joins(open[0], item)) open.push(item);
    else stretches.push([item]);
  }
  return stretches;
}
