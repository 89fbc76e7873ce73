/** A name that is taken from a first message is cut to this. */
const DEFAULT_NAME_LENGTH = 500;

export function plainName(name: string): string {
  return name.toLowerCase().replaceAll("\0", "").toWellFormed();
}

/** The values of `sessions.name` and `sessions.plain_name`. */
export function nameColumns(name: string | undefined): [string | undefined, string | undefined] {
  return name === undefined ? [undefined, undefined] : [JSON.stringify(name), plainName(name)];
}

export function defaultNameColumns(firstMessage: string): ReturnType<typeof nameColumns> {
  const isCut = firstMessage.length > DEFAULT_NAME_LENGTH;
  return nameColumns(isCut ? firstMessage.slice(0, DEFAULT_NAME_LENGTH).replace(/[\ud800-\udbff]$/, "") : firstMessage);
}
