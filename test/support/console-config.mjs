// A server with one of each kind of component, behind a key and a base path. Its plan comes through the environment.
import { createAnthropic } from "@ai-sdk/anthropic";
import { ClaudeAgent, CodexAgent, PostgresDb, Team, Workflow } from "turnhold";
import { LocalSandbox } from "turnhold/local";

const plan = JSON.parse(process.env.PLAN);
const { db: dbOptions, apiKey, baseUrl, securityKey } = plan;
const db = new PostgresDb(dbOptions);

const Coder = plan.kind === "codex" ? CodexAgent : ClaudeAgent;
const coder = new Coder({
  id: "coder",
  description: "Writes and runs code",
  sandbox: new LocalSandbox(),
  apiKey,
  baseUrl,
  ...plan.coder,
});
const model = createAnthropic({ apiKey, baseURL: `${baseUrl}/v1` })("claude-sonnet-4-5");
const team = new Team({ id: "dev", description: "Hands work to the coder", model, members: [coder] });
const ship = new Workflow({
  id: "ship",
  description: "Checks a change, then asks before releasing it",
  steps: [
    { name: "checks", parallel: ["lint", "test"].map((name) => ({ name, run: () => `${name} passed` })) },
    { name: "sign-off", approval: ({ input }) => `Release ${input}?` },
    { name: "release", run: ({ input }) => `Released ${input}` },
  ],
});

export default {
  db,
  agents: [coder],
  teams: [team],
  workflows: [ship],
  securityKey,
  basePath: "/api/v1",
  queue: { stopTimeoutSeconds: 0, ...plan.queue },
};
