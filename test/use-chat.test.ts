import { readFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { beforeAll, describe, expect, test } from "vitest";
import { packageDir } from "../src/core/folders.js";
import { pauseLive } from "../src/queue/live-pause.js";
import { eventually, functionAgent, gate, untilAborted } from "./support/agents.js";
import { shows, useBrowser } from "./support/browser.js";
import { startApi } from "./support/http.js";
import { onceOn } from "./support/tiers.js";

const open = useBrowser();

const [, EXAMPLE] = /```tsx\n(.*?)```/s.exec(readFileSync(join(packageDir(), "docs/use-chat.md"), "utf8"));

/** The manual's component, with buttons that give it another chat or take it off the page. */
const APP = `${EXAMPLE}
import { Fragment, StrictMode } from "react";
import { createRoot } from "react-dom/client";

function getUserToken() {}

function App() {
  const [id, setId] = useState("a");
  const buttons = ["a", "b", "none"].map((to) => <button key={to} onClick={() => setId(to)}>{to}</button>);
  return <>{buttons}{id !== "none" && <Chat id={id} />}</>;
}

const Mode = location.search ? StrictMode : Fragment;
createRoot(document.querySelector("main")).render(<Mode><App /></Mode>);`;

const PACKAGES = { 3: {}, 4: { ai: "ai-7", "@ai-sdk/react": "ai-7-react" } };

async function bundle(major) {
  // React's development build is the one that has a strict mode.
  const { outputFiles } = await build({
    stdin: { contents: APP, loader: "tsx", resolveDir: packageDir() },
    absWorkingDir: packageDir(),
    alias: { "turnhold/client": "./src/client/index.ts", ...PACKAGES[major] },
    define: { "process.env.NODE_ENV": '"development"' },
    jsx: "automatic",
    bundle: true,
    write: false,
  });
  return outputFiles[0].text;
}

/** Takes back its first words, and then waits: for an approval if it is told "ask", and otherwise for `finish`. */
function slowAgent() {
  const finished = gate();
  const agent = functionAgent({ id: "claude" }, async ({ prompt, emit, signal, attempt }) => {
    await emit({ type: "text", text: "Wrong" });
    await emit({ type: "textRetracted", length: 5 });
    await emit({ type: "text", text: "Begun" });
    if (prompt === "ask") await pauseLive(attempt, [{ id: "call", name: "deploy", args: {} }]);
    await emit({ type: "text", text: "…" });
    await Promise.race([finished.opened, untilAborted(signal)]);
    await emit({ type: "text", text: "done" });
    return { content: "done" };
  });
  return { agent, finish: finished.open };
}

describe.each([3, 4])("the manual's example on @ai-sdk/react %i", onceOn("3 strict"), (major) => {
  let script: string;
  beforeAll(async () => {
    script = await bundle(major);
  });

  async function start(search) {
    const { agent, finish } = slowAgent();
    const api = await startApi({ agents: [agent] });
    const { fetch } = api.app;
    api.app.fetch = (request) => {
      const url = request.url.replace("/api/agents/agents/", "/agents/");
      if (url.endsWith("/app.js")) return new Response(script, { headers: { "content-type": "text/javascript" } });
      if (/\/(agents|sessions)\//.test(url)) return fetch(new Request(url, request));
      const page = '<meta charset="utf-8"><main></main><script src="/app.js"></script>';
      return new Response(page, { headers: { "content-type": "text/html" } });
    };
    const { page, button, say } = await open(`${await api.listen()}/${search}`);
    const ends = (...all) =>
      eventually(async () => expect((await api.get("/sessions/a/runs")).body.map(({ status }) => status)).toEqual(all));
    return {
      page,
      say,
      finish,
      ends,
      click: (name) => button(name).click(),
      sees: (...texts) => shows(page.locator("p"), texts),
    };
  }

  describe.each([
    ["plainly", ""],
    ["in strict mode", "?strict"],
  ])("%s", (_, search) => {
    test("a run outlasts a switch of chats, an unmount and a reload, and its answer is resumed each time", async () => {
      const { page, say, finish, ends, click, sees } = await start(search);
      await say("go");
      await sees("go", "Begun…");
      for (const away of ["b", "none"]) {
        await click(away);
        await sees();
        await click("a");
        await sees("go", "Begun…");
      }
      await page.reload();
      await sees("go", "Begun…");
      finish();
      await sees("go", "Begun…done");
      await ends("COMPLETED");
    });

    test("an approval is given after a switch of chats, and Stop ends the resumed run", async () => {
      const { page, say, ends, click, sees } = await start(search);
      await say("ask");
      await ends("PAUSED");
      await click("b");
      await sees();
      await click("a");
      await click("Allow deploy");
      await sees("ask", "Begun…");
      await page.reload();
      await sees("ask", "Begun…");
      await click("Stop");
      await ends("CANCELLED");
      await page.getByRole("button", { name: "Stop" }).waitFor({ state: "detached" });
      await sees("ask", "Begun…");
    });
  });
});
