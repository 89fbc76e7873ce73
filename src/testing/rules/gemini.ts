import { isObject, type Json } from "../../core/json.js";
import { type ApiError, objectsIn, type Received } from "../dialect.js";
import { isSigned } from "../signature.js";
import { repeatedIn } from "./json.js";

/** What the Gemini API refuses, in its words. */

const MAX_REQUEST_BYTES = 100 * 2 ** 20;
const NAME = /^[a-zA-Z_][\w.:-]{0,127}$/;
/** Google's documented stand-ins for the signature of a call that another model made. */
const UNCHECKED = ["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"];

function partsWith(field: string, content: Json | undefined): Json[] {
  return objectsIn(content?.parts).filter((part) => part[field] !== undefined);
}

function* contentFaults(contents: Json[]): Generator<string> {
  if (contents.length === 0) yield "* GenerateContentRequest.contents: contents is not specified";
  for (const [at, content] of contents.entries()) {
    if (objectsIn(content.parts).length === 0)
      yield `* GenerateContentRequest.contents[${at}].parts: contents.parts must not be empty.`;
    const calls = partsWith("functionCall", contents[at - 1]).length;
    const results = partsWith("functionResponse", content).length;
    if (results > 0 && calls === 0)
      yield "Please ensure that function response turn comes immediately after a function call turn.";
    if (results !== calls)
      yield "Please ensure that the number of function response parts is equal to the number of function call parts of the function call turn.";
    for (const { thoughtSignature: signature } of partsWith("thoughtSignature", content)) {
      if (!UNCHECKED.includes(String(signature)) && !isSigned("gemini", "", signature))
        yield "Corrupted thought signature.";
    }
  }
}

/** From Gemini 3 on, the first call of each step of the current turn must come back with its signature. */
function* signatureFaults(contents: Json[], path: string): Generator<string> {
  if (!/\/gemini-[3-9]/.test(path)) return;
  const prompt = contents.findLastIndex((content) => content.role !== "model" && partsWith("text", content).length > 0);
  for (const content of contents.slice(prompt + 1)) {
    const [first] = partsWith("functionCall", content);
    if (first && !first.thoughtSignature) yield "Function call is missing a thought_signature in functionCall parts.";
  }
}

function* toolFaults(tools: unknown): Generator<string> {
  const names = objectsIn(tools).flatMap((tool) => objectsIn(tool.functionDeclarations).map(({ name }) => name));
  const bad = names.findIndex((name) => !NAME.test(String(name ?? "")));
  if (bad >= 0) yield `* GenerateContentRequest.tools[0].function_declarations[${bad}].name: Invalid function name.`;
  const twice = repeatedIn(names);
  if (twice) yield `Duplicate function declaration found: ${twice}`;
}

export function* geminiFaults({ headers, path, raw, body }: Received): Generator<ApiError> {
  if (!headers["x-goog-api-key"] && !headers.authorization && !/[?&]key=[^&]/.test(path))
    yield { status: 403, message: "Method doesn't allow unregistered callers. Please use API Key." };
  if (Buffer.byteLength(raw) > MAX_REQUEST_BYTES)
    yield { status: 400, message: `Request payload size exceeds the limit: ${MAX_REQUEST_BYTES} bytes.` };
  // A token count may wrap a whole request.
  const asked = isObject(body.generateContentRequest) ? body.generateContentRequest : body;
  const contents = objectsIn(asked.contents);
  for (const message of [...contentFaults(contents), ...signatureFaults(contents, path), ...toolFaults(asked.tools)]) {
    yield { status: 400, message };
  }
}
