import { describe, expect, test } from "vitest";
import { refocus, shows, signIn, useBrowser } from "./support/browser.js";
import { JWT, signedIn, startApi } from "./support/http.js";
import { ALL_ONLY } from "./support/tiers.js";

const SCOPES = ["agents:read", "agents:run", "sessions:read"];
const user = (sub, claims = {}) => signedIn({ sub, scopes: SCOPES, ...claims });

/** A server on which ada has a session whose id, name and contents all say "secret". */
async function served(options = { jwt: JWT }, headers?) {
  const api = await startApi(options);
  await api.run("A secret plan", { session_id: "secret-id" }, headers ?? (await user("ada")));
  return { api, url: await api.listen() };
}

async function draftInSession({ page, message }) {
  await page.getByRole("link", { name: /^A secret plan/ }).click();
  await page.getByRole("heading", { name: "A secret plan" }).waitFor();
  await message.fill("A secret draft");
}

/** From here on the server finds that this token has expired. */
async function expire(page, { authorization }) {
  const expired = await user("ada", { exp: 1 });
  await page.route("**/*", (route) => {
    const headers = route.request().headers();
    return route.continue(headers.authorization === authorization ? { headers: { ...headers, ...expired } } : {});
  });
  await refocus(page);
  await page.getByText("Your sign-in has ended.").waitFor();
}

const signInPage = (page) => page.getByRole("heading", { name: /^Sign in/ }).waitFor();

/** All that someone at the keyboard can see. */
const visible = (page) =>
  page.evaluate(() => {
    const typed = [...document.querySelectorAll("textarea")].map(({ value }) => value);
    return [location.href, document.title, document.body.innerHTML, ...typed].join();
  });

const stored = async (page) =>
  JSON.stringify([
    (await page.context().storageState({ indexedDB: true })).origins,
    await page.evaluate(() => [{ ...sessionStorage }, history.state]),
  ]);

describe("signing in to the console", () => {
  const open = useBrowser();

  test("signing out leaves nothing in any tab, be it open, frozen or on another page", ALL_ONLY, async () => {
    const { url } = await served();
    const first = await open(url);
    const [second, frozen, away] = [1, 2, 3].map(() => open(url, { beside: first.page }));
    const tabs = [first, await second, await frozen, await away];
    for (const tab of tabs) {
      await signIn(tab, await user("ada"));
      await draftInSession(tab);
    }
    expect(await stored(first.page)).toMatch(/A secret draft.*eyJ/);
    const devtools = await first.page.context().newCDPSession(tabs[2].page);
    await devtools.send("Page.setWebLifecycleState", { state: "frozen" });
    await tabs[3].page.goto(`${url}/health`);

    await first.button("Sign out").click();
    await signInPage(first.page);
    await devtools.send("Page.setWebLifecycleState", { state: "active" });
    await tabs[3].page.goBack();
    for (const { page } of tabs) {
      await signInPage(page);
      expect(await visible(page)).not.toContain("secret");
      expect(await stored(page)).not.toMatch(/secret|eyJ|ada/);
    }
  });

  test("after a token expires, its user gets their draft and their place back", ALL_ONLY, async () => {
    const view = await open((await served()).url);
    const { page, message } = view;
    await signIn(view, await user("ada"));
    await draftInSession(view);
    await expire(page, await user("ada"));
    await page.reload();
    await signIn(view, await user("ada", { exp: 1 }));
    await shows(page.getByRole("alert"), ["This token has expired. Get a new one."]);
    await signIn(view, await user("ada", { jti: "new" }));
    await page.getByRole("heading", { name: "A secret plan" }).waitFor();
    expect(await message.inputValue()).toBe("A secret draft");
  });

  test("after a token expires, the next user sees nothing of the last, even by going back", ALL_ONLY, async () => {
    const view = await open((await served()).url);
    const { page, message } = view;
    await signIn(view, await user("ada"));
    await draftInSession(view);
    await page.getByRole("link", { name: "New session" }).click();
    await page.getByRole("heading", { name: "New session" }).waitFor();
    await message.fill("Another secret");
    await page.getByRole("link", { name: /^A secret plan/ }).click();
    await expire(page, await user("ada"));
    expect(await visible(page)).not.toContain("secret");

    await signIn(view, await user("bob"));
    for (let back = 0; back < 3; back++) {
      await page.getByText("No sessions yet").waitFor();
      await message.waitFor();
      await expect.poll(() => visible(page)).not.toContain("secret");
      await page.goBack();
    }
  });

  test(
    "when a cookie becomes another user's, the page becomes theirs, and sends nothing in their name",
    ALL_ONLY,
    async () => {
      const authenticate = ({ headers }) => headers.has("cookie") && { userId: headers.get("cookie").slice(2) };
      const { api, url } = await served({ authenticate }, { cookie: "u=ada" });
      const view = await open(url);
      const { page, message } = view;
      const become = (value) => page.context().addCookies([{ name: "u", value, url }]);
      await signInPage(page);
      await become("ada");
      await refocus(page);
      await page.getByRole("link", { name: /^A secret plan/ }).waitFor();
      await message.fill("A secret draft");

      await become("bob");
      await page.keyboard.press("Enter");
      await page.getByText("No sessions yet").waitFor();
      await message.waitFor();
      expect(await visible(page)).not.toContain("secret");
      expect((await api.get("/sessions", { cookie: "u=bob" })).body.data).toEqual([]);

      await become("ada");
      await refocus(page);
      await page.getByRole("link", { name: /^A secret plan/ }).waitFor();
      await page.getByText("A secret draft").waitFor();
    },
  );

  test("a user is offered only what their scopes allow, and no request of the console's is refused", async () => {
    const { api, url } = await served();
    const view = await open(`${url}/#/session?id=secret-id`);
    const { page, button } = view;
    await signIn(view, await user("ada", { scopes: ["sessions:read", "sessions:secret-id:write"] }));
    await button("Rename").waitFor();
    await view.turn(0);
    await page.getByText("do not have permission to send messages").waitFor();
    expect([await button("Delete").count(), await view.message.count()]).toEqual([0, 0]);
    await shows(page.locator(".nav"), []);
    await page.goto(`${url}/#/queue`);
    await page.getByText("The queue is for administrators").waitFor();
    expect(api.served.filter(({ status }) => status === 403)).toEqual([]);
  });
});
