// Serves one workflow, and neither of its agents. Its plan comes from the test, through the environment.
import { ClaudeAgent, CodexAgent, PostgresDb, Workflow } from "turnhold";
import { DockerSandbox } from "turnhold/docker";

const { db, docker, claude, codex } = JSON.parse(process.env.PLAN);
const sandbox = new DockerSandbox(docker);
const coder = new ClaudeAgent({ id: "coder", sandbox, ...claude });
const reviewer = new CodexAgent({ id: "reviewer", sandbox, requireApproval: true, ...codex });

const ship = new Workflow({
  id: "ship",
  steps: [
    { name: "write", run: coder },
    { name: "approve", approval: "Send this to review?" },
    {
      name: "review",
      run: reviewer,
      async input({ step }) {
        const { sessionId, runId } = step("write");
        return `$ echo reviewed\nReview this diff:\n${await coder.session(sessionId).diff({ runId }).text()}`;
      },
    },
  ],
});

export default { db: new PostgresDb(db), workflows: [ship], queue: { maxConcurrency: 1 } };
