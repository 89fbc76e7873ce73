// The bot. Call its two functions from your code host's webhooks.
import { hash } from "node:crypto";

/**
 * `Agent` is ClaudeAgent or CodexAgent, and `options` are its own. `accountOf(userId)` gives that tenant's `gitToken`
 * and `npmToken`, and an `organisation` if it shares its environments with others.
 */
export function pullRequestBot(Agent, { registryHost, accountOf, ...options }) {
  const coder = new Agent({
    id: "pull-request-bot",
    gitIdentity: { name: "Bot", email: "bot@example.com" },
    workspaces: {
      gitToken: async (_url, { userId }) => (await accountOf(userId)).gitToken,
      cacheScope: async ({ userId }) => (await accountOf(userId)).organisation,
    },
    secrets: [
      {
        host: registryHost,
        methods: ["GET"],
        during: "setup",
        headers: async ({ userId }) => ({ authorization: `Bearer ${(await accountOf(userId)).npmToken}` }),
      },
    ],
    ...options,
  });

  /** One session and one branch for each issue. Each step has a key, so a webhook that comes twice repeats nothing. */
  function workOn({ userId, repository, number }, eventId) {
    const sessionId = `issue-${number}-${hash("sha256", JSON.stringify([userId, repository]))}`;
    const session = coder.session(sessionId, { userId });
    const branch = `bot/issue-${number}`;
    const workspace = { repository, setup: "npm ci --no-audit --no-update-notifier", cache: true };
    const step = (name) => ({ idempotencyKey: `${sessionId} ${eventId} ${name}` });
    return {
      session,
      branch,
      ask: (name, text) => coder.run(text, { sessionId, userId, workspace, ...step(name) }).then(finished),
      sync: (name, ref) => session.sync({ ref, keepConflicts: true, ...step(name) }),
      push: (message) => session.push({ branch, message, ...step("push") }).then(finished),
    };
  }

  return {
    async onIssue(issue) {
      const { session, branch, ask, push } = workOn(issue, "opened");
      const { content } = await ask("turn", `Resolve this issue.\n\n${issue.title}\n\n${issue.body}`);
      await push(issue.title);
      return { session, branch, reply: content };
    },

    async onReviewComment(issue, comment) {
      const { session, branch, ask, sync, push } = workOn(issue, comment.id);
      // What reviewers have pushed, and then the default branch.
      for (const [name, ref] of [["branch", branch], ["upstream"]]) {
        let run = await sync(name, ref);
        // Ignored files are in the way, or earlier conflicts are left. The message says what to do.
        if (run.error?.code === "merge_conflict") {
          await ask(`${name} obstacles`, `A sync failed. Do what it asks of a turn.\n\n${run.error.message}`);
          run = await sync(`${name} again`, ref);
        }
        const { conflicts } = finished(run).sync;
        if (conflicts.length > 0) await ask(`${name} conflicts`, `Resolve the conflicts in: ${conflicts.join(", ")}`);
      }
      const { content } = await ask("turn", `Answer this review comment.\n\n${comment.body}`);
      await push("Answer a review comment");
      return { session, branch, reply: content };
    },
  };
}

/** Work that failed, or was interrupted, must not be pushed. */
function finished(run) {
  if (run.status === "COMPLETED" && !run.stopReason) return run;
  throw new Error(`Run ${run.runId} did not finish: ${run.error?.message ?? run.stopReason ?? run.status}`);
}
