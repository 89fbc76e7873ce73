import { unescape as decode } from "node:querystring";

/** Each proxy in front of a server may decode a path once more. */
const MAX_DECODINGS = 4;

export interface RequestPath {
  /** What is matched, and what the server is sent. */
  path: string;
  /** With its "?", or empty. */
  query: string;
}

/** Decodes what needs no encoding and resolves dot segments (RFC 3986, 6.2.2). `%2F` stays: npm and GitLab need it. */
export function normalise(target: string): RequestPath {
  const [, written = "", query = ""] = /^([^?#]*)([^#]*)/.exec(target) ?? [];
  const plain = written
    .replaceAll("\\", "%5C")
    .replace(/%(?![\da-f]{2})/gi, "%25")
    .replace(/%[\da-f]{2}/gi, (code) => (/[\w.~-]/.test(decode(code)) ? decode(code) : code));
  const segments = plain.split("/").slice(1);
  const kept: string[] = [];
  for (const [index, segment] of segments.entries()) {
    if (segment === "..") kept.pop();
    if (segment !== "." && segment !== "..") kept.push(segment);
    else if (index === segments.length - 1) kept.push("");
  }
  return { path: `/${kept.join("/")}`, query };
}

/** The decoded segments. npm writes `@scope/name` as one in some requests and as two in others, and it counts as two. */
export function segmentsOf(path: string): string[] {
  return path
    .split("/")
    .slice(1)
    .map((segment) => decode(segment))
    .flatMap((segment) => /^(@[^/]+)\/(.+)$/.exec(segment)?.slice(1) ?? segment);
}

/** The most that any server might make of a path or a query: decoded again and again, and in lower case. */
export function loosestReading(text: string): string {
  let read = text;
  for (let round = 0; round < MAX_DECODINGS; round++) {
    const wide = read.replace(/%u([\da-f]{4})/gi, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));
    read = decode(wide).normalize("NFKC");
  }
  return read.replaceAll("\\", "/").toLowerCase();
}

/** Whether some server could still find a way up in a normalised path, as in `..%2F`, `%252E%252E` or `..;`. */
export function mayClimb(path: string): boolean {
  // U+FFFD stands for bytes that are not UTF-8, such as an overlong dot.
  return /\/\s*\.\.[\s.]*([/;?#\0]|$)|%[\da-f]{2}|\ufffd/.test(loosestReading(path));
}
