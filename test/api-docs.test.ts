import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { LocalSandbox } from "../src/sandbox/local/index.js";
import { harnessAgent, newDb, startModel } from "./support/agents.js";
import { useBrowser } from "./support/browser.js";
import { JWT, startApi } from "./support/http.js";
import { ALL_ONLY } from "./support/tiers.js";

const open = useBrowser();

/** The fields and parameters of an OpenAPI document, with their descriptions. */
function* fieldsIn(part) {
  if (typeof part !== "object" || part === null) return;
  if (part.in) yield [part.name, part.description];
  for (const [name, field] of Object.entries(part.properties ?? {}))
    yield [name, [field, ...(field.allOf ?? [])].find(({ description }) => description)?.description];
  for (const inner of Object.values(part)) yield* fieldsIn(inner);
}

test("the API's document lists the FileSystem routes right after the Database routes", async () => {
  const api = await startApi();
  const inDocument = [...new Set((await api.operations()).map(({ tags }) => tags[0]))];
  expect(inDocument.join()).toContain("Database,FileSystem");
});

test("every field and parameter is described", async () => {
  const fields = [...fieldsIn((await (await startApi()).get("/openapi.json")).body)];
  expect(fields.length).toBeGreaterThan(1000);
  expect([...new Set(fields.filter(([, description]) => !description).map(([name]) => name))]).toEqual([]);
});

test("with auth on, the document says how to sign in and which scopes a route needs, and names no agent", async () => {
  const { body } = await (await startApi({ jwt: JWT })).get("/openapi.json");
  expect(body.info.description).toMatch(/## Authentication\n\nThe token is a JWT.*Authorization: Bearer/);
  expect(body.paths["/agents/{agent_id}/runs"].post.description).toContain("Needs agents:run.");
  expect(JSON.stringify(body)).not.toContain('"fn"');
});

test("the page's curl commands work when they are pasted, one after another", ALL_ONLY, async () => {
  const db = newDb();
  const coder = harnessAgent("claude", {
    model: await startModel(),
    db,
    id: "your-agent",
    sandbox: new LocalSandbox(),
  });
  const api = await startApi({ db, agents: [coder], basePath: "/api", securityKey: "made-up" });
  const docs = `${await api.listen()}/api/docs`;
  const { page } = await open(docs);
  await page.getByText("The token is the server's security key").waitFor();
  const paste = async (route, runId = "") => {
    await page.goto(`${docs}#tag/${route}`);
    const shown = page.locator(`[id$="/tag/${route}"] .code-snippet pre`).filter({ hasText: "curl" });
    const command = (await shown.innerText()).replace("YOUR_SECRET_TOKEN", "made-up").replace(/0{8}-[\d-]+/, runId);
    const script = `curl() { command curl --silent --fail-with-body "$@"; }\n${command}`;
    return (await promisify(execFile)("sh", ["-c", script], { env: { PATH: process.env.PATH } })).stdout;
  };
  const run = JSON.parse(await paste("runs/POST/agents/{agent_id}/runs"));
  expect(run.status).toBe("COMPLETED");
  expect(await paste("runs/POST/agents/{agent_id}/runs/{run_id}/resume", run.run_id)).toContain("RunCompleted");
  expect(JSON.parse(await paste("runs/POST/agents/{agent_id}/uploads")).status).toBe("COMPLETED");
  expect(await paste("filesystem/GET/filesystem/download")).toBe("Hello");
  expect(await paste("filesystem/GET/filesystem/diff")).toContain("+Hello");
  expect(JSON.parse(await paste("sessions/GET/sessions")).data).toMatchObject([{ session_id: "example" }]);
  expect(JSON.parse(await paste("sessions/GET/sessions/{session_id}/runs"))).toHaveLength(2);
});

test("no example in the document is refused as malformed", async () => {
  const api = await startApi();
  const refused = [];
  for (const { method, path, parameters = [], requestBody } of await api.operations()) {
    const shown = parameters
      .filter(({ examples }) => examples)
      .map(({ name, examples }) => [name, examples.default.value]);
    const query = new URLSearchParams(shown.filter(([name]) => !path.includes(`{${name}}`)));
    const url = `${path.replace(/\{(\w+)\}/g, (_, name) => new Map(shown).get(name) ?? "any")}?${query}`;
    for (const [type, { example }] of Object.entries(requestBody?.content ?? { none: {} })) {
      if (type.startsWith("multipart")) continue;
      const { status, frames, response } = await api.call(method, url, {
        [type.endsWith("form-urlencoded") ? "form" : "json"]: example,
      });
      if (frames) await response.body.cancel();
      if (status === 422 || status === 415) refused.push(`${method} ${path} as ${type}`);
    }
  }
  expect(refused).toEqual([]);
});
