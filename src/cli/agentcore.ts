import { type Command, Option } from "commander";
import { words } from "./flags.js";
import { note, print } from "./terminal.js";

const ids = (text: string, before?: string[]): string[] => words(text.replaceAll(",", " "), before);

export function addAgentCoreCommand(cli: Command): void {
  cli
    .command("agentcore")
    .description("manage the runtime of the Amazon Bedrock AgentCore sandbox")
    .command("deploy")
    .description("build and push the image, create or update the role and the runtime, and print its ARN")
    .option("--name <name>", "the runtime's", "turnhold")
    .option("--region <region>", "default: AWS_REGION, or the profile's")
    .option("--dry-run", "print the plan and the policies, and change nothing")
    .option("--base <image>", "as for `turnhold image build`")
    .option("--apt <packages...>", "Debian packages to add", words)
    .option("--pip <packages...>", "Python packages to add", words)
    .option("--image <tag>", "start from this image of `turnhold image build`, and build no other")
    .addOption(new Option("--arch <cpu>", "fixed at creation (default: arm64)").choices(["arm64", "x64"]))
    .addOption(new Option("--platform-version <version>", "default: V1, and V2 for x64").choices(["V1", "V2"]))
    .option("--idle-timeout <seconds>", "when AgentCore ends an idle session (default: 900)", Number)
    .option("--max-lifetime <seconds>", "when it ends any session (default: 28800)", Number)
    .option("--subnets <ids...>", "run in a VPC, in these private subnets", ids)
    .option("--security-groups <ids...>", "and in these security groups", ids)
    .option("--public", "leave the VPC")
    .option("--role-arn <arn>", "use this execution role, and create none")
    .addHelpText(
      "after",
      "\nA runtime that exists keeps each setting that you leave out, but not its base and packages.",
    )
    .action(async (flags: object) => {
      const { deploy } = await import("../sandbox/agentcore/deploy/deploy.js");
      print(await deploy(flags, { onProgress: note }));
    });
}
