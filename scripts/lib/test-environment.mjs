import { chmodSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { cliPath, prepareCheckout } from "./checkout.mjs";
import { SetupError, say } from "./main.mjs";
import { run } from "./run.mjs";

// An allow-list, so that no key, database or engine of the developer's can reach a test.
const KEPT = [
  /^(CI|GITHUB_ACTIONS|TERM|COLORTERM|NO_COLOR|FORCE_COLOR|TMPDIR|TURNHOLD_TEST_\w+)$/,
  // What apt and debootstrap need in order to reach their mirror.
  /^(APT_CONFIG|SSL_CERT_FILE|SSL_CERT_DIR|NODE_EXTRA_CA_CERTS|https?_proxy|HTTPS?_PROXY)$/,
];

function builtEnvironment(home, cacheDir) {
  const kept = Object.entries(process.env).filter(([name]) => KEPT.some((pattern) => pattern.test(name)));
  const path = [dirname(process.execPath), ...(process.env.PATH ?? "").split(delimiter)];
  // Under the scratch HOME, turnhold would not find what it installed from conda-forge.
  path.push("/usr/local/sbin", "/usr/sbin", "/sbin", join(cacheDir, "conda", "bin"));
  const direct = ["localhost,127.0.0.1,::1", process.env.no_proxy ?? process.env.NO_PROXY].filter(Boolean).join(",");
  return {
    TURNHOLD_TEST_CACHE_DIR: join(cacheDir, "tests"),
    ...Object.fromEntries(kept),
    PATH: [...new Set(path.filter(Boolean))].join(delimiter),
    HOME: home,
    LANG: "C.UTF-8",
    no_proxy: direct,
    NO_PROXY: direct,
  };
}

/** Gives the exit code of a set-up that was interrupted. */
async function setUpMachine() {
  const { inCi } = await import("../../dist/cli/setup/machine.js");
  // Installers need the real HOME and their own settings, but no key.
  const secret = /^(ANTHROPIC_|CLAUDE|OPENAI_|AWS_|DATABASE_(DIRECT_)?URL$)/;
  const forSetup = Object.fromEntries(Object.entries(process.env).filter(([name]) => !secret.test(name)));
  const code = await run(process.execPath, [cliPath, "setup", "--tests"], { env: forSetup });
  if (code > 128) return code;
  if (code !== 0 && inCi()) throw new SetupError("Set-up failed, and in CI nothing may be skipped.");
  if (code !== 0) say("Set-up is incomplete. Going on with what is there.");
}

/**
 * Sets up the checkout, and the machine if services are needed. Then runs Node in an environment built from nothing,
 * and gives its exit code.
 */
export async function runInTestEnvironment(nodeArguments, { services = true } = {}) {
  await prepareCheckout();
  const { cacheDir } = await import("../../dist/core/folders.js");
  const interrupted = services && (await setUpMachine());
  if (interrupted) return interrupted;

  const home = mkdtempSync(join(tmpdir(), "turnhold-home-"));
  try {
    // Some tests run as another user.
    chmodSync(home, 0o755);
    const env = builtEnvironment(home, cacheDir());
    if (services) mkdirSync(env.TURNHOLD_TEST_CACHE_DIR, { recursive: true });
    return await run(process.execPath, await nodeArguments(), { env, stdio: "inherit" });
  } finally {
    rmSync(home, { recursive: true, force: true });
  }
}
