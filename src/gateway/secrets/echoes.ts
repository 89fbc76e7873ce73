/** Finds the proxy's own secrets in what a server answers. */

/** A shorter value would turn up by chance in what is no echo, and spoil a download. */
const MIN_SECRET_BYTES = 8;
const NEVER_SECRET = /^(accept(-.*)?|content-type|user-agent)$/;
const MASK = "*".charCodeAt(0);

const isControl = (byte: number): boolean => byte < 0x20 && byte !== 0x09;

/** Of `user:password`. Some servers take a token as the user's name, with this in the place of a password. */
function passwordIn(credentials: string): string {
  const [, user = "", password = ""] = /^([^:]*):(.*)$/s.exec(Buffer.from(credentials, "base64").toString()) ?? [];
  return password === "" || password === "x-oauth-basic" ? user : password;
}

function partsOf(name: string, value: string): string[] {
  if (NEVER_SECRET.test(name)) return [];
  if (name === "cookie") return [value, ...value.split(";").map((pair) => pair.slice(pair.indexOf("=") + 1).trim())];
  const [, scheme = "", token = ""] = /^([\w-]+) +(\S+)$/.exec(value) ?? [];
  // Wherever the whole value is, its token is too.
  const secret = token.length >= MIN_SECRET_BYTES ? token : value;
  return /^basic$/i.test(scheme) ? [secret, passwordIn(token)] : [secret];
}

/** What must not come back of these headers, whose names are in lower case. */
export function secretsIn(headers: ReadonlyMap<string, string>): Buffer[] {
  return (
    [...headers]
      .flatMap(([name, value]) => partsOf(name, value))
      .filter((text) => text.length >= MIN_SECRET_BYTES)
      // As a URL and as some servers' JSON spell it.
      .flatMap((text) => [...new Set([text, encodeURIComponent(text), text.replaceAll("/", "\\/")])])
      .map((text) => Buffer.from(text))
      .filter((bytes) => !bytes.some(isControl))
  );
}

/** Overwrites each secret in a stream with as many asterisks, so that lengths and offsets stay true. */
export class EchoMask {
  /** Whether it has found one. */
  hasMasked = false;
  readonly #secrets: readonly Buffer[];
  readonly #longest: number;
  /** The end of what has come, as it came. A secret may begin in it. */
  #held: Buffer = Buffer.alloc(0);
  /** How many of its first bytes end a secret that began before it. */
  #heldOfSecret = 0;

  constructor(secrets: readonly Buffer[]) {
    this.#secrets = secrets;
    this.#longest = Math.max(0, ...secrets.map(({ length }) => length));
  }

  /** Gives what can be passed on now. */
  push(chunk: Buffer): Buffer {
    const bytes = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    // No secret spans lines, so a whole line never waits. What waits does not depend on how a secret begins, or a
    // client that can have its guesses echoed would learn it a byte at a time.
    const earliest = Math.max(0, bytes.length - this.#longest + 1);
    let cut = bytes.length;
    while (cut > earliest && !isControl(bytes[cut - 1] ?? 0)) cut--;
    return this.#release(bytes, cut);
  }

  /** Gives the rest, with any last bytes. */
  end(last: Buffer = Buffer.alloc(0)): Buffer {
    const bytes = Buffer.concat([this.#held, last]);
    return this.#release(bytes, bytes.length);
  }

  #release(bytes: Buffer, cut: number): Buffer {
    const spans: [number, number][] = this.#heldOfSecret > 0 ? [[0, this.#heldOfSecret]] : [];
    for (const secret of this.#secrets) {
      for (let at = bytes.indexOf(secret); at >= 0 && at < cut; at = bytes.indexOf(secret, at + 1))
        spans.push([at, at + secret.length]);
    }
    this.#held = bytes.subarray(cut);
    this.#heldOfSecret = spans.reduce((most, [, end]) => Math.max(most, end - cut), 0);
    if (spans.length === 0) return bytes.subarray(0, cut);
    this.hasMasked = true;
    const masked = Buffer.from(bytes.subarray(0, cut));
    for (const [start, end] of spans) masked.fill(MASK, start, Math.min(end, cut));
    return masked;
  }
}
