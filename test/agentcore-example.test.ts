import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packageDir } from "../src/core/folders.js";
import { SDK_ENV } from "./support/agentcore/aws.js";
import { agentCore, agentCoreAccess } from "./support/agentcore/index.js";
import { newDatabaseUrl } from "./support/database.js";
import { startNode } from "./support/processes.js";
import { describeAgentCore } from "./support/sandboxes.js";
import { ALL_ONLY } from "./support/tiers.js";

describeAgentCore("the example", () => {
  test("prints what its README says, and starts as many microVMs", ALL_ONLY, async () => {
    const { runtimeArn, endpoint, credentials } = agentCoreAccess();
    const { exited } = startNode("examples/agentcore/main.mjs", [], {
      ...SDK_ENV,
      RUNTIME_ARN: runtimeArn,
      DATABASE_URL: await newDatabaseUrl(),
      AWS_ENDPOINT_URL: endpoint,
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
    });
    const readme = readFileSync(join(packageDir(), "examples/agentcore/README.md"), "utf8");
    expect(await exited).toMatchObject({ code: 0, stdout: /```text\n(.*?)```/s.exec(readme)[1], stderr: "" });
    expect(agentCore.service.boots).toBe(4);
  });
});
