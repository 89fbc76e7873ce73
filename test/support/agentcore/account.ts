// A stand-in for what a deployment talks to: STS, IAM, ECR and AgentCore's control plane, all on one port.
import { buffer } from "node:stream/consumers";
import { AwsError, requireSignature, sendRestError, signedFor } from "./aws.js";

export const ACCOUNT = "123456789012";
export const REGISTRY_PASSWORD = "made-up:password+/";

const xml = (fields) =>
  Object.entries(fields)
    .map(([name, value]) => `<${name}>${typeof value === "object" ? xml(value) : value}</${name}>`)
    .join("");
const invalid = (message) => new AwsError(400, "ValidationException", message);

const CONTROL_ROUTES = {
  "POST /runtimes/": "ListAgentRuntimes",
  "PUT /runtimes/": "CreateAgentRuntime",
  "GET /runtimes/ID/": "GetAgentRuntime",
  "PUT /runtimes/ID/": "UpdateAgentRuntime",
  "GET /runtimes/ID/runtime-endpoints/DEFAULT/": "GetAgentRuntimeEndpoint",
};

export class Account {
  /** The name of each call so far. */
  calls = [];
  /** Errors for calls of these names. */
  failures = {};
  /** If set, a change of a runtime is accepted and then fails for this reason. */
  failureReason;
  readonly roles = new Map();
  readonly repositories = new Set();
  readonly runtimes = [{ agentRuntimeName: "somebody_elses", agentRuntimeId: "somebody_elses-1", status: "READY" }];

  constructor(readonly registry: { address: string; images: Map<string, unknown> }) {}

  get writes() {
    return this.calls.filter((name) => !/^(Get|List|Describe)/.test(name));
  }

  readonly serve = async (request, response) => {
    const body = String(await buffer(request));
    const { service, region } = signedFor(request);
    const url = new URL(request.url, "http://127.0.0.1");
    const isXml = service === "iam" || service === "sts";
    try {
      // IAM is global, and is signed for a region of its own.
      if (service !== "iam") requireSignature(request, service);
      const input = isXml ? Object.fromEntries(new URLSearchParams(body)) : JSON.parse(body || "{}");
      const id = url.pathname.split("/")[2];
      const action =
        input.Action ??
        request.headers["x-amz-target"]?.split(".")[1] ??
        CONTROL_ROUTES[`${request.method} ${id ? url.pathname.replace(id, "ID") : url.pathname}`];
      this.calls.push(action);
      if (this.failures[action]) throw this.failures[action];
      const output = this[action](input, { id, region, nextToken: url.searchParams.get("nextToken") }) ?? {};
      if (isXml) response.end(xml({ [`${action}Response`]: { [`${action}Result`]: output } }));
      else response.writeHead(request.method === "PUT" ? 202 : 200).end(JSON.stringify(output));
    } catch (error) {
      if (!isXml) return sendRestError(response, error);
      response
        .writeHead(error.status)
        .end(xml({ ErrorResponse: { Error: { Code: error.name, Message: error.message } } }));
    }
  };

  GetCallerIdentity() {
    return { Account: ACCOUNT, Arn: `arn:aws:iam::${ACCOUNT}:user/deployer` };
  }

  #role(name) {
    if (this.roles.has(name)) return this.roles.get(name);
    throw new AwsError(404, "NoSuchEntity", `The role with name ${name} cannot be found.`);
  }

  GetRole({ RoleName }) {
    const { trust, tag } = this.#role(RoleName);
    const Tags = tag ? { member: { Key: tag, Value: "any" } } : {};
    return { Role: { RoleName, AssumeRolePolicyDocument: encodeURIComponent(trust), Tags } };
  }

  CreateRole({ RoleName, AssumeRolePolicyDocument: trust, "Tags.member.1.Key": tag }) {
    if (this.roles.has(RoleName)) throw new AwsError(409, "EntityAlreadyExists", RoleName);
    this.roles.set(RoleName, { trust, tag, unknownFor: 1 });
  }

  UpdateAssumeRolePolicy({ RoleName, PolicyDocument }) {
    this.#role(RoleName).trust = PolicyDocument;
  }

  GetRolePolicy({ RoleName }) {
    const { policy } = this.#role(RoleName);
    if (!policy) throw new AwsError(404, "NoSuchEntity", "The role policy cannot be found.");
    return { PolicyDocument: encodeURIComponent(policy) };
  }

  PutRolePolicy({ RoleName, PolicyDocument }) {
    this.#role(RoleName).policy = PolicyDocument;
  }

  DescribeRepositories({ repositoryNames: [name] }) {
    if (!this.repositories.has(name)) throw new AwsError(400, "RepositoryNotFoundException", name);
    return { repositories: [{ repositoryUri: `${this.registry.address}/${name}` }] };
  }

  CreateRepository({ repositoryName }) {
    if (this.repositories.has(repositoryName)) throw new AwsError(400, "RepositoryAlreadyExistsException", "");
    this.repositories.add(repositoryName);
    return { repository: this.DescribeRepositories({ repositoryNames: [repositoryName] }).repositories[0] };
  }

  DescribeImages({ repositoryName, imageIds: [{ imageTag }] }) {
    if (this.registry.images.has(`${repositoryName}:${imageTag}`)) return { imageDetails: [{ imageTags: [imageTag] }] };
    throw new AwsError(400, "ImageNotFoundException", imageTag);
  }

  GetAuthorizationToken() {
    return { authorizationData: [{ authorizationToken: btoa(`AWS:${REGISTRY_PASSWORD}`) }] };
  }

  /** One to a page. */
  ListAgentRuntimes(_input, { nextToken }) {
    const at = Number(nextToken);
    return { agentRuntimes: [this.runtimes[at]], nextToken: this.runtimes[at + 1] && String(at + 1) };
  }

  #validate({ roleArn, agentRuntimeArtifact, lifecycleConfiguration: { idleRuntimeSessionTimeout, maxLifetime } }) {
    const role = this.roles.get(roleArn.split("/").at(-1));
    if (!role || role.unknownFor-- > 0) throw invalid(`Role validation failed for '${roleArn}'`);
    const image = agentRuntimeArtifact.containerConfiguration.containerUri.replace(`${this.registry.address}/`, "");
    if (!this.registry.images.has(image)) throw invalid("The specified image identifier does not exist");
    if (!(idleRuntimeSessionTimeout >= 60 && idleRuntimeSessionTimeout <= maxLifetime)) throw invalid("Bad lifecycle");
  }

  CreateAgentRuntime({ clientToken, ...input }, { region }) {
    const { agentRuntimeName: name, cpuConfigurations, platformVersion } = input;
    if (!/^[a-zA-Z]\w{0,47}$/.test(name)) throw invalid("Bad name");
    if (cpuConfigurations && platformVersion !== "V2") throw invalid("cpuConfigurations needs V2");
    if (this.runtimes.some((each) => each.agentRuntimeName === name))
      throw new AwsError(409, "ConflictException", name);
    this.#validate(input);
    const agentRuntimeId = `${name}-standin001`;
    const agentRuntimeArn = `arn:aws:bedrock-agentcore:${region}:${ACCOUNT}:runtime/${agentRuntimeId}`;
    const metadataConfiguration = { requireMMDSV2: false };
    this.runtimes.push({ ...input, agentRuntimeId, agentRuntimeArn, metadataConfiguration, status: "CREATING" });
    return this.runtimes.at(-1);
  }

  /** Drops every setting that is left out. */
  UpdateAgentRuntime({ clientToken, ...input }, { id }) {
    const at = this.runtimes.findIndex(({ agentRuntimeId }) => agentRuntimeId === id);
    const { agentRuntimeName, agentRuntimeArn, platformVersion, status } = this.runtimes[at];
    if (status.endsWith("ING")) throw new AwsError(409, "ConflictException", `The runtime is ${status}`);
    this.#validate(input);
    const kept = { agentRuntimeName, agentRuntimeArn, agentRuntimeId: id, platformVersion };
    this.runtimes[at] = { ...kept, ...input, status: "UPDATING" };
    return this.runtimes[at];
  }

  /** A change is over once it has been seen to be under way. */
  GetAgentRuntime(_input, { id }) {
    const runtime = this.runtimes.find(({ agentRuntimeId }) => agentRuntimeId === id);
    const seen = { ...runtime };
    const { failureReason } = this;
    const status = failureReason ? runtime.status.replace("ING", "E_FAILED") : "READY";
    if (runtime.status.endsWith("ING")) Object.assign(runtime, { status, failureReason });
    return seen;
  }

  GetAgentRuntimeEndpoint() {
    return { status: "READY" };
  }
}
