import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { findProgram } from "../../src/cli/setup/machine.js";
import { packageDir } from "../../src/protocol/installation.js";
import { needsPrograms } from "./programs.js";

/** One Chromium for the suite, and a console that is built from today's source. Gives the way to open a page. */
export function useBrowser() {
  needsPrograms("chromium");
  const executablePath = findProgram("chromium");
  let browser: Awaited<ReturnType<typeof chromium.launch>>;
  beforeAll(async () => {
    if (!executablePath) return;
    const build = `await (await import("./scripts/lib/compile.mjs")).buildPart("console")`;
    await promisify(execFile)(process.execPath, ["--input-type=module", "-e", build], { cwd: packageDir() });
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());

  /** The test fails if the page throws, breaks its policy, or asks anything of another origin. */
  return async (url, options = {}) => {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, reducedMotion: "reduce", ...options });
    page.setDefaultTimeout(60_000);
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on(
      "request",
      (request) => new URL(request.url()).origin !== new URL(url).origin && problems.push(request.url()),
    );
    await page.exposeFunction("violated", (what) => problems.push(what));
    await page.addInitScript(`addEventListener("securitypolicyviolation", (e) => violated(e.violatedDirective))`);
    onTestFinished(async () => {
      await page.close();
      expect(problems).toEqual([]);
    });
    const response = await page.goto(url);
    const button = (name, within = page) => within.getByRole("button", { name, exact: true });
    const message = page.getByRole("textbox", { name: "Message" });
    return {
      page,
      response,
      problems,
      button,
      message,
      tab: (name) => page.getByRole("tab", { name }).click(),
      async say(text) {
        await message.fill(text);
        await message.press("Enter");
      },
      /** The turn at this place, once it has this status. */
      async turn(at, status = "COMPLETED") {
        const turn = page.locator("article").nth(at);
        await turn.and(page.locator(`[data-status=${status}]`)).waitFor();
        return turn;
      },
    };
  };
}

/** Waits until the elements' texts are these. */
export const shows = (locator, texts) =>
  expect.poll(() => locator.allTextContents(), { timeout: 60_000, interval: 50 }).toEqual(texts);
