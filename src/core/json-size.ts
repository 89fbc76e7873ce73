/** The most JSON that a caller can store in one field: a session's state, a run's metadata, a component's config. */
export const MAX_OBJECT_BYTES = 256 * 1024;

/** Whether a value's JSON is surely longer than this. It looks at no more of the value than that takes. */
export function isLongerThan(value: unknown, characters: number): boolean {
  let left = characters;
  const open = [value];
  while (open.length > 0 && left >= 0) {
    const part = open.pop();
    if (typeof part === "string") left -= part.length;
    if (typeof part !== "object" || part === null) continue;
    const isList = Array.isArray(part);
    for (const key of isList ? part.keys() : Object.keys(part)) {
      const inner: unknown = Reflect.get(part, key);
      if (inner === undefined) continue;
      left -= 1 + (isList ? 0 : String(key).length);
      if (left < 0) break;
      open.push(inner);
    }
  }
  return left < 0;
}

export function fitsInJson(value: unknown, bytes: number): boolean {
  return !isLongerThan(value, bytes) && new TextEncoder().encode(JSON.stringify(value)).length <= bytes;
}

export const tooLarge = (bytes: number): string =>
  `must be at most ${bytes} bytes of JSON. Keep larger data in a file, or elsewhere`;
