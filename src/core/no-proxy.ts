import { BlockList, isIP } from "node:net";

function isInRange(address: string, range: string): boolean {
  const [start = "", bits] = range.split("/");
  const family = isIP(start) === 6 ? "ipv6" : "ipv4";
  const width = family === "ipv6" ? 128 : 32;
  const prefix = bits === undefined ? width : Number(bits);
  if (isIP(start) !== isIP(address) || !Number.isInteger(prefix) || prefix < 0 || prefix > width) return false;
  const list = new BlockList();
  list.addSubnet(start, prefix, family);
  return list.check(address, family);
}

/** Whether git, with these variables, goes straight to a host although it is given a proxy. */
export function isExemptFromProxy(host: string, env: NodeJS.ProcessEnv): boolean {
  const list = (env.no_proxy ?? env.NO_PROXY ?? "").toLowerCase();
  const entries = list.split(/[\s,]+/).flatMap((entry) => entry.replace(/^\.|\.$/g, "") || []);
  return (
    entries.includes("*") ||
    entries.some((entry) => (isIP(host) ? isInRange(host, entry) : `.${host}`.endsWith(`.${entry}`)))
  );
}
