import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { ACCOUNT, Account } from "../../../../test/support/agentcore/account.js";
import { AwsError, CREDENTIALS, REGION, SDK_ENV } from "../../../../test/support/agentcore/aws.js";
import { startRegistry } from "../../../../test/support/agentcore/registry.js";
import { scratchDir } from "../../../../test/support/agents.js";
import { TEST_BASE } from "../../../../test/support/docker-engine.js";
import { listen } from "../../../../test/support/listen.js";
import { startNode } from "../../../../test/support/processes.js";
import { describeDocker, testEngine } from "../../../../test/support/sandboxes.js";
import { ALL_ONLY } from "../../../../test/support/tiers.js";
import { GUEST_PROTOCOL_VERSION } from "../../../guest/protocol/mux/frames.js";
import { runBuild } from "../../docker/builder.js";
import { DockerClient } from "../../docker/client.js";
import { platformOf } from "../../docker/image.js";
import { deploy as deployHere } from "./deploy.js";

const HERE = process.arch;
const ELSEWHERE = HERE === "x64" ? "arm64" : "x64";

/** An account, with the SDK's own variables set to lead there, and nowhere else. */
async function setUp(registry = { address: "127.0.0.1:9", images: new Map() }, DOCKER_HOST = "unix:///nonexistent") {
  const account = new Account(registry);
  const env = {
    ...SDK_ENV,
    AWS_ENDPOINT_URL: `http://127.0.0.1:${await listen(createServer(account.serve))}`,
    AWS_REGION: REGION,
    AWS_ACCESS_KEY_ID: CREDENTIALS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: CREDENTIALS.secretAccessKey,
    HOME: scratchDir(),
    DOCKER_HOST,
  };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const name = `t${randomUUID().slice(0, 8)}`;
  const deploy = (flags?) => {
    account.calls = [];
    return deployHere({ name, ...flags }, {});
  };
  const cli = (...args) => startNode("dist/cli/main.js", ["agentcore", "deploy", "--name", name, ...args], env).exited;
  return { account, name, deploy, cli, role: `turnhold-${REGION}-${name}` };
}

const refusal = (text) => ({ message: expect.stringContaining(text) });

test.each([
  [{ name: "my-agent" }, "no hyphen"],
  [{ idleTimeout: 59 }, "at least 60"],
  [{ idleTimeout: 601, maxLifetime: 600 }, "cannot be above the maximum lifetime"],
  [{ subnets: ["subnet-0a1b2c3d"] }, "both --subnets and --security-groups"],
  [{ image: "a", apt: ["jq"] }, "takes no --base"],
  [{ apt: ["jq; reboot"] }, "not a Debian package"],
  [{ arch: "x64", platformVersion: "V1" }, "needs --platform-version V2"],
  [{ name: "somebody_elses" }, "not turnhold's. Choose another --name"],
  [{}, "No Docker engine answers"],
])("%j is refused, and nothing is written", async (flags, text) => {
  const { account, deploy } = await setUp();
  await expect(deploy(flags)).rejects.toMatchObject(refusal(text));
  expect(account.writes).toEqual([]);
});

test("a missing region, key or permission, and somebody else's role, each come with the remedy", async () => {
  const { account, deploy, role } = await setUp();
  account.roles.set(role, { trust: "{}" });
  await expect(deploy()).rejects.toMatchObject(refusal("or give --role-arn"));
  account.failures.GetRole = new AwsError(403, "AccessDenied", "not authorized");
  await expect(deploy()).rejects.toMatchObject(refusal("Allow iam:GetRole"));
  vi.stubEnv("AWS_ACCESS_KEY_ID", "ANOTHERKEY");
  await expect(deploy()).rejects.toMatchObject(refusal("Set AWS_PROFILE"));
  vi.stubEnv("AWS_ACCESS_KEY_ID", undefined);
  await expect(deploy()).rejects.toMatchObject(refusal("Set AWS_PROFILE"));
  expect(await deploy({ dryRun: true })).toContain(`create arn:aws:iam::ACCOUNT:role/${role}`);
  vi.stubEnv("AWS_REGION", undefined);
  await expect(deploy()).rejects.toMatchObject(refusal("Pass --region"));
});

test("a dry run prints the plan and the policies, needs no engine, and writes nothing", async () => {
  const { account, name, cli } = await setUp();
  const { code, stdout, stderr } = await cli(
    "--dry-run",
    "--subnets",
    "subnet-0a1b2c3d",
    "--security-groups=sg-0a1b2c3d",
  );
  expect([code, stderr, account.writes]).toEqual([0, "", []]);
  expect(stdout).toMatch(
    /build \(arm64\).*Repository +create.*Role +create.*Runtime +create.*V1.*VPC: subnet-0a1b2c3d/s,
  );
  const [trust, execution, caller] = stdout.match(/^\{.*?^\}/gms).map((text) => JSON.parse(text).Statement);
  expect(trust).toMatchObject([{ Condition: { StringEquals: { "aws:SourceAccount": ACCOUNT } } }]);
  expect(execution.flatMap(({ Action }) => Action).join()).toMatch(/^((ecr:(Batch)?Get|logs:)\w+,?)+$/);
  expect(execution.map(({ Resource }) => Resource)).toEqual([["*"], ...Array(2).fill([expect.stringContaining(name)])]);
  expect(caller[0].Resource[1]).toMatch(/runtime-endpoint\/DEFAULT$/);
});

describeDocker("with an engine", () => {
  async function setUpEngine() {
    const { host } = testEngine();
    const docker = await DockerClient.open(host);
    const registry = await startRegistry(docker, TEST_BASE);
    const parts = await setUp(registry, host);
    onTestFinished(async () => {
      for (const end of ["", "-sandbox", "-base"])
        await docker.call("DELETE", `/images/turnhold-agentcore:${parts.name}${end}`);
    });
    return { ...parts, docker, registry };
  }

  test("a deployment pushes and creates, a second changes nothing, and a third mends and keeps settings", async () => {
    const { account, registry, docker, name, role, deploy, cli } = await setUpEngine();
    // Tiny, because the engine takes most of a minute to compress the real one.
    const image = `turnhold-agentcore:${name}-sandbox`;
    const dockerfile = ["FROM scratch", `LABEL turnhold.protocol=${GUEST_PROTOCOL_VERSION}`];
    await runBuild(docker, { dockerfile, tag: image });
    await expect(deploy({ image, arch: ELSEWHERE })).rejects.toMatchObject(refusal(`the runtime is ${ELSEWHERE}`));

    const vpc = ["--subnets", "subnet-0a1b2c3d,subnet-1a1b2c3d", "--security-groups", "sg-0a1b2c3d"];
    const first = await cli("--image", image, "--arch", HERE, "--idle-timeout", "600", ...vpc);
    const arn = `arn:aws:bedrock-agentcore:${REGION}:${ACCOUNT}:runtime/${name}-standin001`;
    expect(first).toMatchObject({ code: 0, stdout: `${arn}\n` });
    // The first creation comes before the role is known, and only an update can ask for MMDSv2.
    expect(account.writes.join(" ")).toBe(
      "CreateRepository CreateRole PutRolePolicy CreateAgentRuntime CreateAgentRuntime UpdateAgentRuntime",
    );
    const [manifest] = registry.images.values();
    expect(JSON.parse(registry.blobs.get(manifest.config.digest)).config).toMatchObject({
      User: "0:0",
      ExposedPorts: { "8080/tcp": {} },
    });
    const settings = {
      status: "READY",
      roleArn: `arn:aws:iam::${ACCOUNT}:role/${role}`,
      metadataConfiguration: { requireMMDSV2: true },
      networkConfiguration: { networkModeConfig: { subnets: ["subnet-0a1b2c3d", "subnet-1a1b2c3d"] } },
      lifecycleConfiguration: { idleRuntimeSessionTimeout: 600 },
      environmentVariables: { TURNHOLD_IDLE_SECONDS: "600" },
    };
    expect(account.runtimes[1]).toMatchObject(settings);
    expect(account.runtimes[1].filesystemConfigurations).toBeUndefined();

    expect([await deploy({ image }), account.writes]).toEqual([arn, []]);
    expect(account.calls).not.toContain("GetAuthorizationToken");
    await expect(deploy({ image, arch: ELSEWHERE })).rejects.toMatchObject(refusal("cannot change that"));

    const { policy } = account.roles.get(role);
    account.roles.get(role).policy = '{"Statement":[{"Action":"*"}]}';
    account.runtimes[1].description = "edited by hand";
    account.failureReason = "the subnet has no route";
    await expect(deploy({ image, maxLifetime: 7200 })).rejects.toMatchObject(
      refusal("UPDATE_FAILED (the subnet has no"),
    );
    account.failureReason = undefined;
    expect([await deploy({ image }), account.writes]).toEqual([arn, ["UpdateAgentRuntime"]]);
    expect(account.runtimes[1]).toMatchObject(settings);
    expect(account.runtimes[1]).toMatchObject({
      description: "edited by hand",
      environmentVariables: { TURNHOLD_MAX_SECONDS: "7200" },
    });
    expect(account.roles.get(role).policy).toBe(policy);
  });

  test(
    "a base that does not suit writes nothing, and a real image whose push is denied makes no runtime",
    ALL_ONLY,
    async () => {
      const { account, registry, docker, name, deploy } = await setUpEngine();
      await expect(deploy({ base: TEST_BASE, arch: ELSEWHERE })).rejects.toMatchObject(refusal("Give one for linux/"));
      // To the kernel, a program for another CPU is one of an unknown format, as this is.
      const base = `turnhold-agentcore:${name}-base`;
      const program = join(scratchDir(), "node");
      writeFileSync(program, "no program", { mode: 0o755 });
      const dockerfile = ["FROM scratch", "COPY node /bin/node"];
      await runBuild(docker, { dockerfile, files: { node: program }, platform: platformOf(ELSEWHERE), tag: base });
      await expect(deploy({ base, arch: ELSEWHERE })).rejects.toMatchObject(refusal("Install emulation"));
      expect(account.writes).toEqual([]);
      registry.denies = true;
      await expect(deploy({ base: TEST_BASE, arch: HERE })).rejects.toThrow(/denied.*allow ecr:BatchCheckLayer/s);
      expect(account.writes).toEqual(["CreateRepository", "CreateRole", "PutRolePolicy"]);
    },
  );
});
