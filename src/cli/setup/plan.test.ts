import { expect, test } from "vitest";
import { HARNESSES } from "../../harness/definitions.js";
import { harnessCacheDir } from "../../harness/installation.js";
import { BUBBLEWRAP, MINIO, postgresPackage } from "./needs.js";
import { consentFor, instructions, planInstall } from "./plan.js";

const debian = { platform: "linux", apt: true, condaPrefix: "/home/a b/conda" };
const sudoer = { ...debian, maySudo: true };
const mac = { ...debian, platform: "darwin", apt: false, maySudo: true };
const postgres = { packages: [postgresPackage()], harnesses: [] };
const minio = { packages: [MINIO], harnesses: [] };
const both = { packages: [postgresPackage(), BUBBLEWRAP], harnesses: [] };

const APT = "apt-get install --no-install-recommends postgresql bubblewrap";
const FORGE = "-y -p '/home/a b/conda' --override-channels -c conda-forge";

test.for([
  ["root", { ...debian, root: true, conda: "conda" }, both, `apt-get update && ${APT}`],
  ["a user with sudo", { ...sudoer, conda: "conda" }, both, `sudo apt-get update && sudo ${APT}`],
  ["a user without root", { ...debian, conda: "/opt/mamba" }, both, `/opt/mamba create ${FORGE} postgresql bubblewrap`],
  ["a user with no installer", debian, both, `micromamba create ${FORGE} postgresql bubblewrap`],
  [
    "a second install",
    { ...debian, conda: "conda", condaPrefixExists: true },
    postgres,
    `conda install ${FORGE} postgresql`,
  ],
  [
    "another Linux",
    { ...sudoer, apt: false, brew: "brew", conda: "conda" },
    both,
    `conda create ${FORGE} postgresql bubblewrap`,
  ],
  ["a Mac", { ...mac, brew: "brew", conda: "conda" }, postgres, "brew install postgresql@17"],
  ["a Mac with conda alone", { ...mac, conda: "conda" }, postgres, `conda create ${FORGE} postgresql`],
  [
    "root, for what Debian lacks",
    { ...debian, root: true, conda: "conda" },
    minio,
    `conda create ${FORGE} minio-server`,
  ],
  ["a bare Mac", mac, postgres, "brew install postgresql@17"],
  ["a Mac with older data", mac, { ...postgres, packages: [postgresPackage(15)] }, "brew install postgresql@15"],
])("the command for %s is one that will work there", ([, machine, missing, command]) => {
  expect(instructions(planInstall(missing, machine)).split("\n")[0].trim()).toBe(command);
});

test.for([
  ["root", "install", { ...debian, root: true, terminal: true }],
  ["CI", "install", { ...sudoer, ci: true }],
  ["CI without root", "install", { ...debian, ci: true, conda: "conda" }],
  ["--yes", "install", sudoer, true],
  ["a terminal", "ask", { ...sudoer, terminal: true }],
  ["a Mac's terminal", "ask", { ...mac, brew: "brew", terminal: true }],
  ["no terminal", "print", sudoer],
  ["no terminal and no root", "print", { ...debian, conda: "conda" }],
  ["no installer", "print", { ...debian, ci: true, terminal: true }, true],
  ["root without apt", "print", { ...debian, root: true, apt: false, conda: "conda" }],
])("for %s, the decision is to %s", ([, decision, machine, yes]) => {
  expect(consentFor(planInstall(postgres, machine), machine, yes)).toBe(decision);
});

test("sudo may ask for a password only on a terminal outside CI", () => {
  const start = (machine) => planInstall(postgres, machine)[0].command.slice(0, 2).join(" ");
  expect(start({ ...sudoer, terminal: true })).toBe("sudo sh");
  expect(start({ ...sudoer, terminal: true, ci: true })).toBe("sudo -n");
  expect(start(sudoer)).toBe("sudo -n");
  expect(start({ ...debian, root: true })).toBe("sh -c");
});

test("packages and harnesses make one command, and a harness goes into the cache without sudo", () => {
  const [command] = instructions(planInstall({ ...both, harnesses: ["codex"] }, sudoer)).split("\n");
  expect(command).toContain(`${APT} && npm install --prefix ${harnessCacheDir(HARNESSES.codex.package)} `);
  expect(command).toMatch(/@openai\/codex@\d+\.\d+\.\d+$/);
});
