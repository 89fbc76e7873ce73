/**
 * Begins a steering message. Codex's own id for a message would not do: a turn starts with one message, which has to
 * carry all that wait, and the id is written a line later than the message, so a savepoint could fall between them.
 */
export function steerMark(steerId: string): string {
  return `<user_message id=${steerId} />`;
}

/** Quotes inside JSON strings are escaped, so no output of a tool can match. */
export function holdsSteer(line: Buffer, steerId: string): boolean {
  const head = line.toString("latin1", 0, 300);
  const isUsers = head.includes('"type":"response_item"') && head.includes('"role":"user"');
  return isUsers && line.includes(`"text":"${steerMark(steerId)}"`);
}
