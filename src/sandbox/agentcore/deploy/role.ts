import { isDeepStrictEqual } from "node:util";
import { TurnholdError } from "../../../core/errors.js";
import { type AwsAccount, asking } from "./account.js";
import { executionPolicy, type Policy, roleName, trustPolicy } from "./policies.js";

const POLICY_NAME = "turnhold";
const TAG = { Key: "turnhold", Value: "agentcore" };
const ABSENT = ["NoSuchEntityException"];

export type ResourceChange = "create" | "update" | "keep";

/** IAM gives a policy back percent-encoded. */
function equals(document: string | undefined, policy: Policy): boolean {
  return document !== undefined && isDeepStrictEqual(JSON.parse(decodeURIComponent(document)), policy);
}

export async function surveyRole(account: AwsAccount, name: string): Promise<ResourceChange> {
  const { iam } = account;
  const RoleName = roleName(account, name);
  const { Role } = (await asking("iam:GetRole", iam.getRole({ RoleName }), ABSENT)) ?? {};
  if (!Role) return "create";
  // The agent would have all that somebody else's role allows.
  if (!Role.Tags?.some(({ Key }) => Key === TAG.Key)) {
    const message = `A role named ${RoleName} exists that is not turnhold's. Choose another --name, or give --role-arn.`;
    throw new TurnholdError("invalid_settings", message);
  }
  const inline = await asking("iam:GetRolePolicy", iam.getRolePolicy({ RoleName, PolicyName: POLICY_NAME }), ABSENT);
  const current =
    equals(Role.AssumeRolePolicyDocument, trustPolicy(account)) &&
    equals(inline?.PolicyDocument, executionPolicy(account, name));
  return current ? "keep" : "update";
}

export async function writeRole(account: AwsAccount, name: string, change: ResourceChange): Promise<void> {
  if (change === "keep") return;
  const { iam } = account;
  const RoleName = roleName(account, name);
  const trust = JSON.stringify(trustPolicy(account));
  if (change === "create") {
    const Description = "Any code that an agent runs on AgentCore can use this role. Add nothing to it.";
    await asking(
      "iam:CreateRole",
      iam.createRole({ RoleName, Description, AssumeRolePolicyDocument: trust, Tags: [TAG] }),
    );
  } else {
    await asking("iam:UpdateAssumeRolePolicy", iam.updateAssumeRolePolicy({ RoleName, PolicyDocument: trust }));
  }
  const PolicyDocument = JSON.stringify(executionPolicy(account, name));
  await asking("iam:PutRolePolicy", iam.putRolePolicy({ RoleName, PolicyName: POLICY_NAME, PolicyDocument }));
}
