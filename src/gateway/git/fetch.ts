import { type GitExchange, passOn } from "./exchange.js";
import { bodyOf } from "./request-body.js";

const SERVICE = "git-upload-pack";

/** Any request of a fetch, in any version of the protocol. Nothing that it can say changes the repository. */
export async function passFetch({ request, reply, remote, signal }: GitExchange): Promise<void> {
  const { headers, method } = request;
  const protocol = /(?:^|:)(version=[12])(?::|$)/.exec(String(headers["git-protocol"]))?.[1];
  const body = method === "POST" ? bodyOf(request) : undefined;
  const answer = await remote.call({ service: SERVICE, protocol, body }, signal);
  const type = `application/x-${SERVICE}-${body ? "result" : "advertisement"}`;
  await passOn(reply, answer.isSmart ? type : "text/plain", answer.body);
}

/** For a server of plain files. */
export async function fetchFile({ reply, remote, path, signal }: GitExchange): Promise<void> {
  await passOn(reply, "application/octet-stream", (await remote.file(path, signal)).body);
}
