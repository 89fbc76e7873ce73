import { createHash } from "node:crypto";
import { lstatSync, readdirSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { join, relative } from "node:path";

/** What stands at one path of a computer's /etc. */
export type EtcEntry = { content: Buffer; executable?: boolean } | { link: string } | { folder: true };

/** Programs need these, and they have no place for a secret. They are shown whoever wrote them, on any distribution. */
const ALWAYS_PUBLIC = [
  /^(services|protocols|rpc|mime\.types|shells|papersize|mtab|debian_version|(redhat|lsb)-release)$/,
  /^(ld\.so\.conf(\.d\/.+)?|xml\/(catalog|.+\.xml)|texmf\/web2c\/texmf\.cnf|python3\/debian_config)$/,
  /^pki\/(java\/cacerts|tls\/(cert\.pem|certs\/ca-bundle(\.trust)?\.crt))$/,
  /^(java|jvm)[^/]*\/(.+\/)?(jvm[\w-]*\.cfg|java\.(security|conf)|[\w-]+\.policy|(logging|sound)\.properties)$/,
  /^(java|jvm)[^/]*\/(.+\/)?(blocked\.certs|public_suffix_list\.dat|nss(\.fips)?\.cfg)$/,
  /^((maven\/)?m2\.conf|java\/maven\.conf|maven\/logging\/[\w.]+)$/,
];

/** For running a machine, which a computer does not do. They are most of /etc. */
const SKIPPED =
  /^(alternatives|apparmor\.d|apt|brltty|cron\.\w+|init\.d|pam\.d|rc.\.d|security|selinux|skel|ssh|ssl|systemd)$/;

/** An organisation's own packages are a usual way to hand out its tokens. */
const DISTRIBUTION = /^Maintainer: .*[@.](debian\.(org|net)|ubuntu\.com)>/m;

/** Elsewhere ucf also records files that were generated from an administrator's answers. */
const SHIPPED_THROUGH_UCF = /^\/etc\/(php|R|libreoffice)\//;

function orNothing<Value>(read: () => Value): Value | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

/** The MD5 of each file in /etc as Debian or Ubuntu ships it. Empty on other systems. */
function shippedDigests(root: string): Map<string, string> {
  const read = (path: string): string => orNothing(() => readFileSync(join(root, path), "latin1")) ?? "";
  const digests = new Map<string, string>();
  for (const record of read("var/lib/dpkg/status").split("\n\n")) {
    if (!record.includes("\nConffiles:") || !DISTRIBUTION.test(record)) continue;
    for (const [, path = "", digest = ""] of record.matchAll(/^ (\/etc\/\S+) (\w{32})/gm)) digests.set(path, digest);
  }
  for (const [, digest = "", path = ""] of read("var/lib/ucf/hashfile").matchAll(/^(\w{32}) +(\S+)$/gm)) {
    if (SHIPPED_THROUGH_UCF.test(path)) digests.set(path, digest);
  }
  return digests;
}

/**
 * The part of the host's /etc that holds no secret, by path within it: files that are still as the distribution
 * published them, a short list of others, and links to either. Only what every user may read, also when root asks.
 */
export function publicEtc(root = "/"): Map<string, EtcEntry> {
  const etc = realpathSync(join(root, "etc"));
  const shipped = shippedDigests(root);
  const entries = new Map<string, EtcEntry>();
  const links: string[] = [];
  const isListed = (name: string): boolean => ALWAYS_PUBLIC.some((pattern) => pattern.test(name));

  const visit = (name: string): void => {
    const path = join(etc, name);
    const stats = lstatSync(path);
    if (stats.isSymbolicLink()) links.push(name);
    else if (stats.isDirectory() && (stats.mode & 0o005) === 0o005 && !SKIPPED.test(name)) {
      // What cannot be read, or has just been removed, is left out.
      for (const child of readdirSync(path).sort()) orNothing(() => visit(join(name, child)));
    } else if (stats.isFile() && stats.mode & 0o004 && (isListed(name) || shipped.has(`/etc/${name}`))) {
      const content = readFileSync(path);
      if (isListed(name) || createHash("md5").update(content).digest("hex") === shipped.get(`/etc/${name}`)) {
        entries.set(name, { content, executable: (stats.mode & 0o001) !== 0 });
      }
    }
  };
  visit("");

  for (const name of links) {
    const path = join(etc, name);
    orNothing(() => {
      if (isListed(name) || entries.has(relative(etc, realpathSync(path))))
        entries.set(name, { link: readlinkSync(path) });
    });
  }
  return entries;
}
