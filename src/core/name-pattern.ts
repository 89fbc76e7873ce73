/** Whether a tool's name fits a pattern, in which `*` stands for anything. */
export function matchesPattern(pattern: string, name: string): boolean {
  const [first = "", ...rest] = pattern.split("*");
  const last = rest.pop();
  if (last === undefined) return name === pattern;
  let at = name.startsWith(first) ? first.length : -1;
  for (const part of rest) at = at < 0 || !name.includes(part, at) ? -1 : name.indexOf(part, at) + part.length;
  return at >= 0 && name.slice(at).endsWith(last);
}
