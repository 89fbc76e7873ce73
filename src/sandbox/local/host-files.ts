import { existsSync, lstatSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { TurnholdError } from "../../protocol/errors.js";
import { findHarness, guestBundlePath, HARNESS_KINDS, HARNESS_PACKAGES } from "../../protocol/installation.js";
import { GUEST_PROGRAM, PROGRAM_DIR } from "../../protocol/layout.js";

/** One thing at `target` in a computer: the host's `source` read-only, a symbolic link, or an empty folder. */
export type Shown = { target: string } & ({ source: string } | { link: string } | { empty: true });

const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/** Applications and their secrets are often kept here, and no program needs them to run. */
const HIDDEN = ["/usr/src", "/usr/local/src", "/usr/local/etc"];
const ETC = [
  "alternatives",
  "ld.so.cache",
  "os-release",
  "ssl/certs",
  "ssl/openssl.cnf",
  "pki/ca-trust/extracted",
  "crypto-policies",
  "terminfo",
  "fonts",
].map((name) => `/etc/${name}`);

const NODE_DIR = `${PROGRAM_DIR}/node`;

/** The host's programs and libraries, and the little of /etc that they need. */
export function systemFiles(): Shown[] {
  const isLink = (path: string): boolean => lstatSync(path).isSymbolicLink();
  const present = (paths: string[]): string[] => paths.filter((path) => existsSync(path));
  return [
    ...present(SYSTEM).map((path) => (isLink(path) ? { target: path, link: readlinkSync(path) } : same(path))),
    ...present(HIDDEN).flatMap((path) => (isLink(path) ? [] : [{ target: path, empty: true as const }])),
    ...present(ETC).map(same),
  ];
}

/** The running Node. Outside /usr (nvm, conda) only Node's own files are shown, not the folder around them. */
export function nodeFiles(): { program: string; files: Shown[] } {
  const node = realpathSync(process.execPath);
  if (node.startsWith("/usr/") && !HIDDEN.some((dir) => node.startsWith(dir))) return { program: node, files: [] };
  const program = `${NODE_DIR}/bin/node`;
  const lib = join(dirname(node), "../lib");
  const npm = join(lib, "node_modules/npm");
  const files: Shown[] = [{ target: program, source: node }];
  // conda's Node loads its libraries from ../lib.
  const loadsLib = readFileSync("/proc/self/maps", "utf8").includes(` ${lib}/lib`);
  if (loadsLib) files.push({ target: `${NODE_DIR}/lib`, source: lib });
  if (!existsSync(npm)) return { program, files };
  if (!loadsLib) files.push({ target: `${NODE_DIR}/lib/node_modules/npm`, source: npm });
  for (const name of ["npm", "npx"]) {
    files.push({ target: `${NODE_DIR}/bin/${name}`, link: `../lib/node_modules/npm/bin/${name}-cli.js` });
  }
  return { program, files };
}

/** The guest, and whichever harnesses are installed. A turn that needs a missing one says so itself. */
export function guestFiles(): Shown[] {
  const guest = guestBundlePath();
  if (!existsSync(guest)) {
    throw new TurnholdError("sandbox_unavailable", `The guest is not built (${guest} is missing). Run: npm run build`);
  }
  const harnesses = HARNESS_KINDS.flatMap((kind) => {
    const harness = findHarness(kind);
    if (!harness) return [];
    return [
      { target: `${PROGRAM_DIR}/node_modules/${HARNESS_PACKAGES[kind].name}`, source: harness.dir },
      { target: `${PROGRAM_DIR}/node_modules/${harness.binaryName}`, source: harness.binaryDir },
    ];
  });
  return [{ target: GUEST_PROGRAM, source: guest }, ...harnesses];
}

export function chosenFiles(readOnlyPaths: string[]): Shown[] {
  return readOnlyPaths.map((path) => {
    if (existsSync(path)) return same(path);
    throw new TurnholdError("sandbox_unavailable", `${path} does not exist. Remove it from readOnlyPaths.`);
  });
}

function same(path: string): Shown {
  return { target: path, source: path };
}
