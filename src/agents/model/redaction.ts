/** An API may quote the key in an error, and `fetch` quotes a header or a URL that it refuses. A run's error is public. */

const MASK = "[redacted]";

const LOOKS_SECRET = [
  /\b(?:sk-|AIza)[\w*.-]{6,}/g,
  /(?<=\bBearer )\S+/gi,
  /(?<=:\/\/)[^\s/@]+(?=@)/g,
  /(?<=[?&][\w-]{1,40}=)[^\s&"]+/g,
  /\b(?=\w*\d)\w{32,}/g,
];

/** The SDK has no public way to learn a model's key. Its providers keep their headers here, where others may not. */
export async function keysOf(model: object): Promise<string[]> {
  try {
    const { headers } = Object(Reflect.get(model, "config"));
    return Object.entries(Object(await (typeof headers === "function" ? headers() : headers)))
      .filter(([name]) => /key|auth|token|secret|cookie/i.test(name))
      .flatMap(([, value]) => String(value).match(/[\x21-\x7e]{6,}/g) ?? [])
      .filter((word) => word !== "Bearer");
  } catch {
    return [];
  }
}

/** Also cuts the text, which may be a whole page from a proxy. */
export function withoutKeys(text: string, keys: string[] = []): string {
  const known = keys.reduce((rest, key) => rest.replaceAll(key, MASK), text).slice(0, 4000);
  return LOOKS_SECRET.reduce((rest, pattern) => rest.replace(pattern, MASK), known).slice(0, 1000);
}
