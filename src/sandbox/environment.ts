import { HOME_DIR } from "../core/layout.js";
import { WRAPPERS_DIR } from "./programs.js";

export const FIXED_ENV = { HOME: HOME_DIR, TURNHOLD_COMPUTER: "1" };

export const SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const PNPM_HOME = `${HOME_DIR}/.local/share/pnpm`;
const GEM_HOME = `${HOME_DIR}/.gem`;

/** These tools would install into the read-only root. pipx, cargo and go choose HOME by themselves. */
const INSTALL_INTO_HOME = {
  // Yarn 1 reads it too.
  NPM_CONFIG_PREFIX: `${HOME_DIR}/.local`,
  // pip then finds the system's folder closed and falls back to HOME. PIP_USER would make it fail in a virtualenv.
  PIP_BREAK_SYSTEM_PACKAGES: "1",
  PNPM_HOME,
  GEM_HOME,
};

const INSTALLED_PROGRAMS = [
  `${HOME_DIR}/.local/bin`,
  `${HOME_DIR}/.cargo/bin`,
  `${HOME_DIR}/go/bin`,
  `${GEM_HOME}/bin`,
  // Before pnpm 11, and since.
  PNPM_HOME,
  `${PNPM_HOME}/bin`,
];

/** The guest's whole environment, from the image's `NAME=value` entries and the sandbox's `env`, which wins. */
export function guestEnv(imageEnv: readonly string[], env: Record<string, string>): Record<string, string> {
  const image: Record<string, string> = Object.fromEntries(imageEnv.map((entry) => entry.split(/=(.*)/s, 2)));
  // npm reads its variables in either case.
  const given = new Set(Object.keys({ ...image, ...env }).map((name) => name.toUpperCase()));
  const defaults = Object.entries(INSTALL_INTO_HOME).filter(([name]) => !given.has(name));
  const path =
    env.PATH === undefined
      ? [...INSTALLED_PROGRAMS, WRAPPERS_DIR, image.PATH ?? SYSTEM_PATH]
      : [env.PATH, ...INSTALLED_PROGRAMS];
  return { ...Object.fromEntries(defaults), ...image, LANG: "C.UTF-8", ...env, PATH: path.join(":"), ...FIXED_ENV };
}
