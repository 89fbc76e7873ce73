// The config of a replica that keeps its checkpoints in S3.
import { ClaudeAgent, PostgresDb } from "turnhold";
import { DockerSandbox } from "turnhold/docker";
import { S3CheckpointStore } from "turnhold/s3";

const plan = JSON.parse(process.env.PLAN);
const db = new PostgresDb(plan.db);
const checkpoints = { store: new S3CheckpointStore(plan.store) };

export default {
  db,
  agents: [new ClaudeAgent({ ...plan.coder, db, sandbox: new DockerSandbox(plan.docker), checkpoints })],
};
