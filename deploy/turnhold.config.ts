import { type AgentServerOptions, ClaudeAgent, CodexAgent, PostgresDb } from "turnhold";
import { DockerSandbox } from "turnhold/docker";

const { DATABASE_URL, DATABASE_DIRECT_URL, SANDBOX_IMAGE, PREVIEW_DOMAIN } = process.env;
// Without a URL, each replica would start a private database and share nothing.
if (!DATABASE_URL) throw new Error("Set DATABASE_URL to the Postgres that all replicas share.");

const db = new PostgresDb({ url: DATABASE_URL, directUrl: DATABASE_DIRECT_URL });
const sandbox = new DockerSandbox({ image: SANDBOX_IMAGE });

export default {
  db,
  agents: [new ClaudeAgent({ id: "claude", db, sandbox }), new CodexAgent({ id: "codex", db, sandbox })],
  // Without one, previews open only in a browser on this machine.
  ...(PREVIEW_DOMAIN && { previewDomain: PREVIEW_DOMAIN }),
  // Keep stop_grace_period in compose.yaml above this plus a capture.
  queue: { stopTimeoutSeconds: 60 },
} satisfies AgentServerOptions;
