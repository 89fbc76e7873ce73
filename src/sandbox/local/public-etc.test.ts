import { createHash } from "node:crypto";
import { chmodSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { scratchDir } from "../../../test/support/agents.js";
import { publicEtc } from "./public-etc.js";

const SHIPPED = "as shipped";
const DIGEST = createHash("md5").update(SHIPPED).digest("hex");
const DEBIAN = "Java Maintainers <java@lists.alioth.debian.org>";

const record = (maintainer, ...names) =>
  `Package: p\nMaintainer: ${maintainer}\nConffiles:\n${names.map((name) => ` /etc/${name} ${DIGEST}\n`).join("")}\n`;

/** A machine's root with these files in /etc, and this package database. */
function machine(etc: Record<string, string>, status = "", ucf = "") {
  const root = scratchDir();
  const files = Object.entries(etc).map(([name, text]) => [`etc/${name}`, text]);
  for (const [name, text] of [...files, ["var/lib/dpkg/status", status], ["var/lib/ucf/hashfile", ucf]]) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), text);
  }
  return { at: (name) => join(root, "etc", name), shown: () => [...publicEtc(root).keys()].sort() };
}

test("a packaged file is shown until somebody edits it", () => {
  const { at, shown } = machine({ "maven/settings.xml": SHIPPED }, record(DEBIAN, "maven/settings.xml"));
  expect(shown()).toEqual(["maven/settings.xml"]);
  writeFileSync(at("maven/settings.xml"), "<password>made-up</password>");
  expect(shown()).toEqual([]);
});

test("of the files that no package brought, only those with no place for a secret are shown", () => {
  const open = ["java-17-openjdk/jvm-amd64.cfg", "java-17-openjdk/security/java.security", "maven/m2.conf"];
  const closed = ["pip.conf", "npmrc", "gitconfig", "environment", "maven/settings-security.xml"];
  closed.push("java-17-openjdk/net.properties", "java-17-openjdk/management/jmxremote.password");
  expect(machine(Object.fromEntries([...open, ...closed].map((name) => [name, "x"]))).shown()).toEqual(open);
});

test("a file from an organisation's own package is not shown", () => {
  const status = record("IT <it@corp.example>", "pip.conf");
  expect(machine({ "pip.conf": SHIPPED }, status).shown()).toEqual([]);
});

test("a file that others may not read, or whose folder they may not, is not shown", () => {
  const { at, shown } = machine({ a: SHIPPED, "closed/b": SHIPPED }, record(DEBIAN, "a", "closed/b"));
  chmodSync(at("a"), 0o640);
  chmodSync(at("closed"), 0o750);
  expect(shown()).toEqual([]);
});

test("a link is shown if its file is", () => {
  const { at, shown } = machine({ "php/json.ini": SHIPPED, secret: "x" }, "", `${DIGEST}  /etc/php/json.ini\n`);
  symlinkSync("json.ini", at("php/20-json.ini"));
  symlinkSync("../secret", at("php/30-secret.ini"));
  expect(shown()).toEqual(["php/20-json.ini", "php/json.ini"]);
});
