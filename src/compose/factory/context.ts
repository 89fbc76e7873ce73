/**
 * What a factory builds from. All but `request` and `replayed` is stored with the run, and is the same in each call.
 *
 * @example
 * const factory = ({ trusted }: FactoryContext) => new ClaudeAgent({ sandbox, maxTurns: trusted.admin ? 200 : 20 });
 */
export interface FactoryContext<Input = Record<string, unknown>> {
  /** The run's user. It is verified only if the credentials name a user; otherwise it is what the caller sent. */
  readonly userId: string | undefined;
  readonly sessionId: string;
  /** The run's `factory_input` or else its session's, as `inputSchema` parsed it. The caller chose it, so never grant anything by it. */
  readonly input: Input;
  /** What the server verified when it accepted the run. */
  readonly trusted: {
    /** A token's payload, or the `claims` that the `authenticate` hook gave. Otherwise empty. */
    readonly claims: Readonly<Record<string, unknown>>;
    /** Those that the credentials list. Empty if they list none. */
    readonly scopes: readonly string[];
    readonly admin: boolean;
  };
  /** False in the call that accepts the run, and true in those that carry it out. */
  readonly replayed: boolean;
  /** The request, whose body has been read. Reading this when `replayed` is true fails the run. */
  readonly request: Request;
}
