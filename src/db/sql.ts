/** Runs statements in turnhold's schema: the pool, or one transaction. */
export interface Sql {
  /** A statement with values may be prepared once per connection, so its text must not vary with the data. */
  query<Row = Record<string, unknown>>(text: string, values?: readonly unknown[]): Promise<Row[]>;
}

/** Runs `work` in one transaction, which commits if it resolves and rolls back if it rejects. */
export type Transact = <Result>(work: (tx: Sql) => Promise<Result>) => Promise<Result>;
