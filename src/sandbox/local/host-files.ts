import { existsSync, lstatSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { TurnholdError } from "../../core/errors.js";
import { guestBundlePath } from "../../core/folders.js";
import { GUEST_PROGRAM, PROGRAM_DIR } from "../../core/layout.js";
import { HARNESS_KINDS, HARNESSES } from "../../harness/definitions.js";
import { findHarness } from "../../harness/installation.js";
import { COREPACK, COREPACK_WRAPPER, INTERPRETER, PACKAGES_DIR, PACKAGES_LINK, WRAPPERS_DIR } from "../programs.js";

/** One thing at `target` in a computer: the host's `source` read-only, a link, a script, an empty folder or a blank file. */
export type HostMount = { target: string } & (
  | { source: string }
  | { link: string }
  | { script: string }
  | { empty: true }
  | { blank: true }
);

const SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];
/** Applications and their secrets are often kept here, and no program needs them to run. */
const HIDDEN = ["/usr/src", "/usr/local/src", "/usr/local/etc"];
/** The settings of an npm or pip whose prefix is /usr. They can hold a registry's token. */
const BLANKED = ["/usr/etc/npmrc", "/usr/pip.conf", "/usr/local/pip.conf"];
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
/** The packages that come with Node, and their programs. */
const NODE_PACKAGES = {
  npm: { npm: "bin/npm-cli.js", npx: "bin/npx-cli.js" },
  corepack: { corepack: "dist/corepack.js" },
};

/** The host's programs and libraries, and the parts of /etc that are shown whole. */
export function systemFiles(): HostMount[] {
  const isLink = (path: string): boolean => lstatSync(path).isSymbolicLink();
  const present = (paths: string[]): string[] => paths.filter((path) => existsSync(path));
  return [
    ...present(SYSTEM).map((path) => (isLink(path) ? { target: path, link: readlinkSync(path) } : same(path))),
    ...present(HIDDEN).flatMap((path) => (isLink(path) ? [] : [{ target: path, empty: true as const }])),
    ...present(BLANKED).flatMap((path) => (isLink(path) ? [] : [{ target: path, blank: true as const }])),
    ...present(ETC).map(same),
  ];
}

/** The running Node. Outside /usr (nvm, conda) only Node's own files are shown, not the folder around them. */
export function nodeFiles(): { program: string; files: HostMount[] } {
  const node = realpathSync(process.execPath);
  const isSystem = node.startsWith("/usr/") && !HIDDEN.some((dir) => node.startsWith(dir));
  const program = isSystem ? node : `${NODE_DIR}/bin/node`;
  const files: HostMount[] = [{ target: INTERPRETER, link: program }, ...(isSystem ? [] : separateNode(node))];
  const corepack = join(dirname(program), "corepack");
  if (isSystem ? existsSync(corepack) : files.some(({ target }) => target === corepack)) {
    files.push({ target: COREPACK, link: corepack }, { target: `${WRAPPERS_DIR}/corepack`, script: COREPACK_WRAPPER });
  }
  return { program, files };
}

function separateNode(node: string): HostMount[] {
  const lib = join(dirname(node), "../lib");
  const files: HostMount[] = [{ target: `${NODE_DIR}/bin/node`, source: node }];
  // conda's Node loads its libraries from ../lib.
  const loadsLib = readFileSync("/proc/self/maps", "utf8").includes(` ${lib}/lib`);
  if (loadsLib) files.push({ target: `${NODE_DIR}/lib`, source: lib });
  for (const [name, programs] of Object.entries(NODE_PACKAGES)) {
    const source = join(lib, "node_modules", name);
    if (!existsSync(source)) continue;
    if (!loadsLib) files.push({ target: `${NODE_DIR}/lib/node_modules/${name}`, source });
    for (const [program, script] of Object.entries(programs)) {
      files.push({ target: `${NODE_DIR}/bin/${program}`, link: `../lib/node_modules/${name}/${script}` });
    }
  }
  return files;
}

/** The guest, and whichever harnesses are installed. A turn that needs a missing one says so itself. */
export function guestFiles(): Extract<HostMount, { source: string } | { link: string }>[] {
  const guest = guestBundlePath();
  if (!existsSync(guest)) {
    throw new TurnholdError("sandbox_unavailable", `The guest is not built (${guest} is missing). Run: npm run build`);
  }
  const harnesses = HARNESS_KINDS.flatMap((kind) => {
    const harness = findHarness(HARNESSES[kind].package);
    if (!harness) return [];
    return [
      { target: `${PACKAGES_DIR}/${HARNESSES[kind].package.name}`, source: harness.dir },
      { target: `${PACKAGES_DIR}/${harness.binaryName}`, source: harness.binaryDir },
    ];
  });
  return [{ target: GUEST_PROGRAM, source: guest }, { target: PACKAGES_LINK, link: PACKAGES_DIR }, ...harnesses];
}

export function chosenFiles(readOnlyPaths: string[]): HostMount[] {
  return readOnlyPaths.map((path) => {
    if (existsSync(path)) return same(path);
    throw new TurnholdError("sandbox_unavailable", `${path} does not exist. Remove it from readOnlyPaths.`);
  });
}

function same(path: string): HostMount {
  return { target: path, source: path };
}
