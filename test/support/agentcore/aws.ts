// What all of the stand-in's services share.
export const REGION = "eu-west-1";
export const CREDENTIALS = { accessKeyId: "MADEUPKEYFORTESTS", secretAccessKey: "made-up-secret" };

/** For every process that loads the SDK. */
export const SDK_ENV = { AWS_EC2_METADATA_DISABLED: "true", AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: "true" };

export class AwsError extends Error {
  constructor(
    readonly status: number,
    override readonly name: string,
    message: string,
  ) {
    super(message);
  }
}

/** The key, region and service that the request is signed for. The signature itself is not checked. */
export function signedFor(request) {
  const [, key, region, service] =
    /Credential=(\w+)\/\d+\/([\w-]+)\/([\w-]+)\//.exec(request.headers.authorization) ?? [];
  return { key, region, service };
}

export function requireSignature(request, service) {
  const signed = signedFor(request);
  if (signed.key === CREDENTIALS.accessKeyId && signed.region === REGION && signed.service === service) return;
  throw new AwsError(403, "UnrecognizedClientException", "The security token included in the request is invalid.");
}

export function sendRestError(response, { status = 500, name, message }) {
  response.writeHead(status, { "content-type": "application/json", "x-amzn-errortype": name });
  response.end(JSON.stringify({ __type: name, message }));
}
