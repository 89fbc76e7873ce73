/**
 * Where the server's log goes. A pino logger fits.
 *
 * @example
 * new AgentServer({ db, agents, logger: pino().child({ part: "agents" }) });
 */
export interface Logger {
  debug(fields: Record<string, unknown>, message: string): void;
  info(fields: Record<string, unknown>, message: string): void;
  warn(fields: Record<string, unknown>, message: string): void;
  error(fields: Record<string, unknown>, message: string): void;
}
