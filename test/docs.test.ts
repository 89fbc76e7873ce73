import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { ERROR_CODES } from "../src/core/errors.js";

const pagesIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => name.endsWith(".md") && !name.includes("node_modules"))
    .map((name) => join(folder, name));

const proseOf = (page) => readFileSync(page, "utf8").replace(/^(`{3,})[\s\S]*?^\1$/gm, "");

/** As GitHub makes them, less its numbers for a heading that is repeated. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.+)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );

function linksOf(page) {
  return [...proseOf(page).matchAll(/\]\((?![a-z]+:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));
}

test("every relative link in the manual leads to a file, and to a heading in it", () => {
  const links = ["README.md", ...pagesIn("docs"), ...pagesIn("examples")].flatMap(linksOf);
  expect(links.filter(({ anchor }) => anchor)).not.toEqual([]);
  const isDead = ({ target, anchor }) => !existsSync(target) || (anchor && !anchorsOf(target).includes(anchor));
  expect(links.filter(isDead)).toEqual([]);
});

test("the README leads to every page", () => {
  const linked = linksOf("README.md").map(({ target }) => target);
  expect(pagesIn("docs").filter((page) => !linked.includes(page))).toEqual([]);
});

test("docs/errors.md explains every error code, and no other", () => {
  const firstCells = proseOf("docs/errors.md")
    .match(/^\|[^|]*/gm)
    .join();
  const listed = [...firstCells.matchAll(/`(\w+)`/g)].map(([, code]) => code);
  expect(listed.toSorted()).toEqual(ERROR_CODES.toSorted());
});
