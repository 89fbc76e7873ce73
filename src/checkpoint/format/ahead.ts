/** Maps in order, with up to `width` items under way at once. */
export async function* ahead<Item, Result>(
  items: AsyncIterable<Item> | Iterable<Item>,
  width: number,
  work: (item: Item) => Promise<Result>,
): AsyncGenerator<Result> {
  const started: Promise<Result>[] = [];
  for await (const item of items) {
    const result = work(item);
    // It is awaited in its turn, or never if the consumer leaves.
    result.catch(() => {});
    if (started.push(result) >= width) yield await (started.shift() as Promise<Result>);
  }
  yield* started;
}
