import type { Sql } from "./sql.js";

/** Waits for room to load so many bytes of stored JSON, and gives the way to release it. */
export type Reserve = (storedBytes: number) => Promise<() => void>;

/** For a process that reads on its own behalf. */
export const UNLIMITED: Reserve = async () => () => {};

/**
 * A row that has been found and not yet read. Its weight is what it takes on disk, which Postgres knows without reading
 * it. Compression can make that a hundredth of its size, so it only says which rows to measure and load together.
 */
export interface FoundRow<Id = string> {
  id: Id;
  weight: number;
}

export type Many<Item> = Iterable<Item> | AsyncIterable<Item>;

const BATCH_WEIGHT = 64 * 1024;

export async function* batchesOf<Id>(rows: Many<FoundRow<Id>>): AsyncGenerator<Id[]> {
  let batch: Id[] = [];
  let total = 0;
  for await (const { id, weight } of rows) {
    if (batch.length > 0 && total + weight > BATCH_WEIGHT) {
      yield batch;
      [batch, total] = [[], 0];
    }
    batch.push(id);
    total += weight;
  }
  if (batch.length > 0) yield batch;
}

/**
 * Holds room while `use` runs. Load within `use`, and yield nothing that refers to what was loaded: a generator keeps
 * its last values alive while it waits for the next room.
 */
export async function* withRoom<Piece, Result>(
  reserve: Reserve,
  storedBytes: number,
  use: () => AsyncGenerator<Piece, Result>,
): AsyncGenerator<Piece, Result> {
  const release = await reserve(storedBytes);
  try {
    return yield* use();
  } finally {
    release();
  }
}

/** How to read some rows of a list. One that has been deleted since it was found is left out. */
export interface RowReader<Row, Id = string> {
  sizeOf(ids: Id[]): Promise<number>;
  /** In the order of `ids`. */
  read(ids: Id[]): Promise<Row[]>;
}

/** Yields what `show` makes of each row, with no more in memory than one batch or one large row. */
export async function* readInBatches<Row, Id, Piece>(
  rows: Many<FoundRow<Id>>,
  reader: RowReader<Row, Id>,
  reserve: Reserve,
  show: (row: Row) => Many<Piece>,
): AsyncGenerator<Piece> {
  for await (const ids of batchesOf(rows)) {
    yield* withRoom(reserve, await reader.sizeOf(ids), async function* () {
      for (const row of await reader.read(ids)) yield* show(row);
    });
  }
}

const sumOf = (measures: string[]): string => measures.map((measure) => `coalesce(${measure}, 0)::bigint`).join(" + ");

/** SQL for a row's weight, and for its size, from its large columns. */
export const weightSql = (...columns: string[]): string => sumOf(columns.map((name) => `pg_column_size(${name})`));
export const sizeSql = (...columns: string[]): string => sumOf(columns.map((name) => `octet_length(${name}::text)`));

/** Adds up the one column, `size`, of a query. */
export async function totalSize(sql: Sql, text: string, values: unknown[]): Promise<number> {
  const sum = `SELECT coalesce(sum(size), 0)::bigint AS bytes FROM (${text}) sizes`;
  return (await sql.query<{ bytes: number }>(sum, values))[0]?.bytes ?? 0;
}
