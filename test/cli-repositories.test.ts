import { once } from "node:events";
import { createServer } from "node:http";
import { expect, onTestFinished, test } from "vitest";
import { newDb } from "./support/agents.js";
import { newDatabaseUrl } from "./support/database.js";
import { commit, git, newRepository, serveRepository } from "./support/git.js";
import { startNode } from "./support/processes.js";
import { describeLocal } from "./support/sandboxes.js";
import { terminal } from "./support/terminal.js";
import { ALL_ONLY } from "./support/tiers.js";

const LOCAL = ["--sandbox", "local"];
const TOKEN = "made-up-canary";

/** A repository behind a token, and the CLI on a database of its own. */
async function project() {
  const dir = newRepository({ "a.txt": "one\n" });
  const { url } = await serveRepository(dir, TOKEN);
  const env = { DATABASE_URL: await newDatabaseUrl(), TURNHOLD_GIT_TOKEN: TOKEN, TURNHOLD_GIT_TOKEN_URL: url, TOKEN };
  const start = (...args) => startNode("dist/cli/main.js", args, env, dir);
  return { dir, url, env, start, turnhold: (...args) => start(...args).exited };
}

/** Keeps the `Authorization` of each request. */
async function registry() {
  const seen = [];
  const server = createServer((request, response) => {
    seen.push(request.headers.authorization);
    response.end("installed");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return { seen, host: `127.0.0.1:${server.address().port}` };
}

const ended = (code, stdout, stderr = /^/) => ({
  code,
  stdout: expect.stringMatching(stdout),
  stderr: expect.stringMatching(stderr),
});

describeLocal("the CLI on a repository", () => {
  test("a run starts from what prepare built with a secret, however old, and its work is pushed", async () => {
    const [{ dir, url, env, turnhold }, { seen, host }] = await Promise.all([project(), registry()]);
    const flags = [
      ...LOCAL,
      "--repo",
      url,
      "--setup",
      `curl -sS ${host} | tee ~/dep`,
      "--setup-secret",
      `${host}=TOKEN`,
    ];
    expect(await turnhold("environments", "prepare", ...flags)).toMatchObject(ended(0, /is ready/, /^ {2}installed$/m));
    const db = newDb({ url: env.DATABASE_URL, schema: "turnhold" });
    await db.sql("UPDATE runs SET finished_at = finished_at - interval '30 hours'");

    const message = "$ cp ~/dep b.txt; git push origin HEAD:bot/own HEAD:other";
    const { stderr } = await turnhold("run", message, "--session", "s1", "--cache", "--allow-push", "bot/*", ...flags);
    expect(stderr).toMatch(/30 hours old. To rebuild it: turnhold environments prepare .*=TOKEN$/m);
    expect(stderr).toMatch(/^Refused a push to refs\/heads\/other .*cold, prepared environment/ms);
    expect([seen, await db.sql("SELECT 1 FROM environments")]).toEqual([[`Bearer ${TOKEN}`], [expect.anything()]]);

    expect(await turnhold("sessions", "push", "s1", "fix", "-m", "Add b")).toMatchObject(
      ended(0, /^Pushed \w+ to fix/),
    );
    expect(git(dir, ["show", "--format=%s", "fix"])).toMatch(/^Add b.*\+installed/s);
  });

  test("a server prepares, lists and drops an environment, and reports a sync's conflicts", ALL_ONLY, async () => {
    const { dir, url, start, turnhold } = await project();
    const server = start("serve", "--port", "0", ...LOCAL, "--allow-repo", url, "--allow-push", "bot/*");
    await server.printed(/API docs/);
    const named = ["--url", /at (http\S+)/.exec(server.output.stdout)[1]];
    const source = ["--repo", url, "--setup", "echo setting up"];
    const { environment_id } = JSON.parse((await turnhold("environments", "prepare", ...source, "--json")).stdout);
    commit(dir, { "c.txt": "" });
    expect(
      await turnhold("run", "$ echo mine > a.txt", "--session", "s1", ...source, "--cache", "--refresh", "echo anew"),
    ).toMatchObject(ended(0, /scripted/, /^ {2}anew$.*refreshed environment/ms));

    commit(dir, { "a.txt": "theirs\n" });
    const [conflict, refused, listed] = await Promise.all([
      turnhold("sessions", "sync", "s1", ...named),
      turnhold("sessions", "push", "s1", "trunk"),
      turnhold("environments", ...named),
    ]);
    expect([conflict, refused, listed]).toMatchObject([
      ended(6, /^U\ta.txt\n$/, /turnhold sessions sync s1 --keep-conflicts --url/),
      ended(1, /^$/, /permission_denied.*--allow-push/),
      ended(0, new RegExp(`^${environment_id} +claude +- +ready`, "m")),
    ]);
    const [kept] = await Promise.all([
      turnhold("sessions", "sync", "s1", "--keep-conflicts"),
      turnhold("environments", "drop", environment_id, ...named),
    ]);
    expect([
      kept,
      ...(await Promise.all([turnhold("sessions", "show", "s1"), turnhold("environments", "drop", environment_id)])),
    ]).toMatchObject([
      ended(6, /^Synced with trunk.*\nU\ta.txt\n$/),
      ended(0, /^2 .*ERROR.*\n3 .*CONFLICTS/m),
      ended(1, /^$/, /^environment_not_found/),
    ]);
  });

  test("chat leaves no progress on the screen, and syncs and pushes between its turns", ALL_ONLY, async () => {
    const { dir, url, env } = await project();
    const chat = terminal(`chat --sandbox local --repo ${url} --cache`, env);
    await chat.answer("you> ", "/push fix\r");
    await chat.shows("There is no session");
    await chat.answer("you> ", "$ touch mine\r");
    await chat.shows("Preparing the environment");
    await chat.shows("scripted model]");
    expect(chat.rows().join("\n")).toContain("touch mine\n> Bash: touch mine");
    commit(dir, { theirs: "" });
    await chat.answer("you> ", "/sync\r");
    await chat.shows("Synced with trunk");
    await chat.answer("you> ", "/push fix Add mine\r");
    await chat.shows("Pushed");
    expect(git(dir, ["diff", "--name-only", "trunk", "fix"])).toBe("mine");
  });
});
