import { HARNESSES, type HarnessKind } from "../../harness/definitions.js";
import { type HarnessPackage, harnessCacheDir } from "../../harness/installation.js";
import { shellLine } from "../shell-line.js";
import { APT_SCRIPT } from "./apt.js";
import type { Machine } from "./machine.js";
import type { Missing, SystemPackage } from "./needs.js";

export type Command = readonly [program: string, ...args: string[]];

/** One installation. `byHand` is what a person would type to do the same. */
export type InstallStep = { title: string; byHand: string; note?: string } & (
  | { kind: "apt" | "program"; command: Command }
  | { kind: "harness"; harness: HarnessKind }
  | { kind: "manual" }
);

export const titlesOf = (items: readonly { title: string }[]): string => items.map((each) => each.title).join(", ");

export function npmInstall({ name, version }: HarnessPackage, prefix: string): Command {
  return ["npm", "install", "--prefix", prefix, "--include=optional", "--ignore-scripts", `${name}@${version}`];
}

/** The packages' names for one installer, if it has them all. */
function namesFor(installer: "apt" | "brew" | "conda", packages: readonly SystemPackage[]): string[] | undefined {
  const names = packages.flatMap((each) => each[installer] ?? []);
  return names.length === packages.length ? names : undefined;
}

function condaInstall(names: readonly string[], machine: Machine): Command {
  // `create` would empty a prefix that is there.
  const verb = machine.condaPrefixExists ? "install" : "create";
  const from = ["--override-channels", "-c", "conda-forge"];
  return [machine.conda ?? "micromamba", verb, "-y", "-p", machine.condaPrefix, ...from, ...names];
}

function systemStep(packages: readonly SystemPackage[], machine: Machine): InstallStep {
  const title = titlesOf(packages);
  const apt = namesFor("apt", packages);
  const sudo = machine.root ? "" : "sudo ";
  const aptByHand = `${sudo}apt-get update && ${sudo}apt-get install --no-install-recommends ${apt?.join(" ")}`;
  if (apt && machine.apt && (machine.root || machine.maySudo)) {
    const asRoot: Command = ["sh", "-c", APT_SCRIPT, "sh", ...apt];
    const noPrompt = machine.terminal && !machine.ci ? [] : ["-n"];
    const command: Command = machine.root ? asRoot : ["sudo", ...noPrompt, ...asRoot];
    const note = apt.some((name) => /^(postgresql|docker|podman|pgbouncer)/.test(name))
      ? "Typed by hand, it also starts a system service that turnhold does not need; turnhold setup --yes starts none."
      : undefined;
    return { kind: "apt", title, command, byHand: aptByHand, note };
  }

  // Homebrew refuses root, and what root installs in its own home is out of reach of the account that runs Postgres.
  const brew = machine.root ? undefined : namesFor("brew", packages);
  const conda = machine.root && apt ? undefined : namesFor("conda", packages);
  const program = (command: Command): InstallStep => ({ kind: "program", title, command, byHand: shellLine(command) });
  if (brew && machine.brew) return program([machine.brew, "install", ...brew]);
  if (conda && machine.conda) return program(condaInstall(conda, machine));

  const manual = (byHand: string, note: string): InstallStep => ({ kind: "manual", title, byHand, note });
  if (brew && machine.platform === "darwin") return manual(`brew install ${brew.join(" ")}`, "Install Homebrew first.");
  if (conda) {
    const otherwise =
      apt && machine.apt ? `Or ask an administrator to run: ${aptByHand}` : "Or use your system's packages.";
    return manual(shellLine(condaInstall(conda, machine)), `Install micromamba first; it needs no root. ${otherwise}`);
  }
  return manual(aptByHand, "That is for Debian and Ubuntu. On this system, install the packages that match.");
}

export function planInstall(missing: Missing, machine: Machine): InstallStep[] {
  const harnesses = missing.harnesses.map((harness): InstallStep => {
    const pinned = HARNESSES[harness].package;
    const byHand = shellLine(npmInstall(pinned, harnessCacheDir(pinned)));
    return { kind: "harness", title: `${pinned.name} ${pinned.version}`, harness, byHand };
  });
  return missing.packages.length > 0 ? [systemStep(missing.packages, machine), ...harnesses] : harnesses;
}

export function consentFor(steps: readonly InstallStep[], machine: Machine, yes = false): "install" | "ask" | "print" {
  if (steps.some((step) => step.kind === "manual")) return "print";
  if (yes || machine.root || machine.ci) return "install";
  return machine.terminal ? "ask" : "print";
}

/** The one command that does every step, and what to know before typing it. */
export function instructions(steps: readonly InstallStep[]): string {
  const command = steps.map((step) => step.byHand).join(" && ");
  return [`  ${command}`, ...steps.flatMap((step) => step.note ?? [])].join("\n");
}
