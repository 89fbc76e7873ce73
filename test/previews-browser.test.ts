import { expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { AgentServer } from "../src/index.js";
import { completed, gate, sandboxed } from "./support/agents.js";
import { shows, useBrowser } from "./support/browser.js";
import { previewRig } from "./support/preview-rig.js";
import { VITE } from "./support/previews.js";
import { describeLocal, localSandbox } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

const open = useBrowser();

const page = (markup) => (_, response) => response.writeHead(200, { "content-type": "text/html" }).end(markup);

/** A tab with none of the checks that the console's own get. */
async function tabBeside(url) {
  const { page: first } = await open(url);
  return { first, tab: await first.context().newPage() };
}

describeLocal("a Vite dev server", () => {
  test("hot-reloads while the agent edits", ALL_ONLY, async () => {
    const seen = gate();
    const tools = [{ name: "wait", description: "Waits", inputSchema: z.object({}), execute: () => seen.opened }];
    const sandbox = localSandbox({ readOnlyPaths: VITE.readOnlyPaths });
    const { agent, run } = await sandboxed("claude", sandbox, { services: { web: VITE.service }, tools });
    const server = new AgentServer({ agents: [agent], logger: false });
    onTestFinished(() => server.close());
    await server.listen({ port: 0 });
    const session = agent.session("s1");
    await session.upload([
      { path: "index.html", content: '<h1 id="app"></h1><script type="module" src="/main.js"></script>' },
      { path: "main.js", content: 'document.getElementById("app").textContent = "one"; import.meta.hot.accept();' },
    ]);
    const { page } = await open((await session.previewUrl("web")).url);
    await shows(page.locator("#app"), ["one"]);
    await page.evaluate("window.wasNotReloaded = true");
    const running = run("$ sed -i s/one/two/ main.js\n@ wait");
    await shows(page.locator("#app"), ["two"]);
    seen.open("done");
    completed(await running);
    expect(await page.evaluate("window.wasNotReloaded")).toBe(true);
  });
});

test("the waiting page becomes the app by itself", ALL_ONLY, async () => {
  const { url, computer } = await previewRig(page("<h1>The app</h1>"));
  const started = gate();
  computer.before = () => started.opened;
  const { page: tab } = await open(`${url}a#b`);
  await tab.getByText("Starting the preview").waitFor();
  started.open();
  await tab.getByText("The app", { exact: true }).waitFor();
});

test("with no authentication, a preview's page can use neither the API nor the console's storage", async () => {
  const { url, api, port, log, db } = await previewRig(page("<body>"));
  const home = `http://localhost:${port}`;
  const { first, tab } = await tabBeside(home);
  await first.evaluate(() => localStorage.setItem("token", "made-up"));
  await first.waitForLoadState("networkidle");
  const served = log.length;
  await tab.goto(url);
  const found = await tab.evaluate(
    async (origins) => {
      const settled = (target) =>
        new Promise((resolve) => Object.assign(target, { onload: resolve, onerror: resolve, onopen: resolve }));
      const add = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));
      const read = [];
      // biome-ignore lint/suspicious/noDocumentCookie: it is what a page would try
      document.cookie = "tossed=1; Domain=localhost";
      for (const origin of origins) {
        const runs = `${origin}/agents/fn/runs`;
        const body = new URLSearchParams({ message: "hi" });
        for (const mode of ["cors", "no-cors"]) {
          for (const attempt of [fetch(`${origin}/sessions`, { mode }), fetch(runs, { mode, method: "POST", body })])
            read.push(
              await attempt.then(
                (response) => response.text(),
                () => "",
              ),
            );
        }
        await settled(add("script", { src: `${origin}/agents` }));
        for (const path of ["/workflows/ws", "/sessions/s1/terminal"]) {
          const socket = new WebSocket(`${origin.replace("http", "ws")}${path}`);
          read.push((await settled(socket)).type === "open" ? "a socket" : "");
        }
        const frame = add("iframe", { src: origin, name: origin });
        await settled(frame);
        read.push(frame.contentDocument?.title ?? "");
        add("form", {
          method: "post",
          action: runs,
          target: origin,
          innerHTML: '<input name="message" value="hi">',
        }).submit();
        await settled(frame);
      }
      return { read: read.join(""), token: localStorage.getItem("token") };
    },
    [home, api, `http://other.localhost:${port}`],
  );
  expect(found).toEqual({ read: "", token: null });
  const statuses = log.slice(served).flatMap(({ route, status }) => (route === "preview" ? [] : [status]));
  expect(statuses.filter((status) => status === 403)).toHaveLength(3 * 9);
  expect([await db.sql("SELECT id FROM runs"), await first.evaluate(() => document.cookie)]).toEqual([[], ""]);
});

test("in a frame of the console, an app's forms, redirects and cookies work", ALL_ONLY, async () => {
  const { url, api, servicePort } = await previewRig(({ url: path, headers }, response) => {
    if (path === "/login") {
      const cookie = `form=${headers.origin === `http://${headers.host}`}; SameSite=Lax; Domain=localhost`;
      return response.writeHead(303, { "set-cookie": cookie, location: `http://localhost:${servicePort}/in` }).end();
    }
    if (path === "/fetched") return response.writeHead(200, { "set-cookie": "fetched=1" }).end(headers.cookie);
    response.setHeader("x-frame-options", "DENY").setHeader("content-security-policy", "frame-ancestors 'none'");
    const script = `<script>fetch("/fetched").then(() => fetch("/fetched")).then(async (it) => document.write(await it.text()))</script>`;
    page(path === "/in" ? script : '<form method="post" action="/login"><button>Sign in</button></form>')(
      undefined,
      response,
    );
  });
  const { tab } = await tabBeside(api);
  await tab.goto(api);
  await tab.evaluate((src) => document.body.prepend(Object.assign(document.createElement("iframe"), { src })), url);
  const frame = tab.frameLocator("iframe");
  await frame.getByRole("button").click();
  await frame.getByText("form=true; fetched=1").waitFor();
});
