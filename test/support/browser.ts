import { execFile } from "node:child_process";
import { promisify } from "node:util";
import pg from "pg";
import { chromium } from "playwright-core";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { findProgram } from "../../src/cli/setup/machine.js";
import { packageDir } from "../../src/core/folders.js";
import { databaseUrl } from "./database.js";
import { needsPrograms } from "./programs.js";

/** Test files run side by side, and two builds must not. The second finds nothing to do. */
async function buildConsole() {
  const lock = new pg.Client(databaseUrl());
  await lock.connect();
  try {
    await lock.query("SELECT pg_advisory_lock(hashtext('the build of the console'))");
    const build = `await (await import("./scripts/lib/compile.mjs")).buildPart("console")`;
    await promisify(execFile)(process.execPath, ["--input-type=module", "-e", build], { cwd: packageDir() });
  } finally {
    await lock.end();
  }
}

/** One Chromium for the suite, and a console that is built from today's source. Gives the way to open a page. */
export function useBrowser() {
  needsPrograms("chromium");
  const executablePath = findProgram("chromium");
  let browser: Awaited<ReturnType<typeof chromium.launch>>;
  beforeAll(async () => {
    if (!executablePath) return;
    await buildConsole();
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());

  /**
   * The test fails if the page throws, breaks its policy, or asks anything of another origin. `beside` is a page whose
   * cookies and storage it shares, as another tab would. With `previews` it may also ask hosts under localhost.
   */
  return async (url, { beside = undefined, previews = false, ...options } = {}) => {
    const settings = { viewport: { width: 1400, height: 900 }, reducedMotion: "reduce", ...options };
    const context = beside?.context() ?? (await browser.newContext(settings));
    const page = await context.newPage();
    page.setDefaultTimeout(60_000);
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    const isOwn = ({ origin, hostname }) =>
      origin === new URL(url).origin || (previews && hostname.endsWith(".localhost"));
    page.on("request", (request) => isOwn(new URL(request.url())) || problems.push(request.url()));
    await page.exposeFunction("violated", (what) => problems.push(what));
    await page.addInitScript(`addEventListener("securitypolicyviolation", (e) => violated(e.violatedDirective))`);
    onTestFinished(async () => {
      await (beside ? page : context).close();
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
      async attach(...files) {
        const [chooser] = await Promise.all([page.waitForEvent("filechooser"), button("Attach files").click()]);
        await chooser.setFiles(files);
      },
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

/** Gives the sign-in page a token or a key, or the headers that `signedIn` makes of one. */
export async function signIn({ page }, credential, { remember = false } = {}) {
  await page.getByLabel("Remember on this device").setChecked(remember);
  await page.locator("input[name=token]").fill(credential.authorization ?? credential);
  await page.keyboard.press("Enter");
}

/** Clicks a control when it is ready, and gives the way to click that spot again, whatever is there by then. */
export async function clickAndStay(locator) {
  await locator.click({ trial: true });
  const { x, y, width, height } = await locator.boundingBox();
  const again = () => locator.page().mouse.click(x + width / 2, y + height / 2);
  await again();
  return again;
}

/** As when the user comes back to the tab, which has it read again what it polls. */
export const refocus = (page) => page.evaluate(() => dispatchEvent(new Event("visibilitychange")));
