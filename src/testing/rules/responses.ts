import { isObject, type Json } from "../../core/json.js";
import { type ApiError, objectsIn, type Received, textsIn } from "../dialect.js";
import { isSigned } from "../signature.js";
import { hasLoneSurrogate, isBelow, repeatedIn } from "./json.js";
import { draftFault, hasType, schemasIn } from "./schemas.js";

/** What the Responses API refuses, in its words and with its codes. */

const MAX_TEXT_LENGTH = 10 * 2 ** 20;
const MAX_CALL_ID_LENGTH = 64;
const MAX_NAME_LENGTH = 128;
const MIN_OUTPUT_TOKENS = 16;
const MAX_STRICT_DEPTH = 10;
const NAME = /^[a-zA-Z0-9_-]+$/;
const NOT_AT_TOP = ["oneOf", "anyOf", "allOf", "enum", "not"];
const NOT_STRICT = [
  "oneOf",
  "allOf",
  "not",
  "if",
  "dependentRequired",
  "dependentSchemas",
  "uniqueItems",
  "propertyNames",
];
const CALLS = { function_call: "function call", custom_tool_call: "custom tool call" };

const invalid = (message: string, param?: string, code?: string): ApiError => ({ status: 400, message, param, code });

function* lengthFaults(text: unknown, most: number, param: string): Generator<ApiError> {
  if (typeof text !== "string" || text.length <= most) return;
  const expected = `Expected a string with maximum length ${most}, but got a string with length ${text.length} instead.`;
  yield invalid(`Invalid '${param}': string too long. ${expected}`, param, "string_above_max_length");
}

function* nameFaults(name: unknown, param: string): Generator<ApiError> {
  yield* lengthFaults(name, MAX_NAME_LENGTH, param);
  if (NAME.test(String(name ?? ""))) return;
  const expected = `Expected a string that matches the pattern '${NAME.source}'.`;
  yield invalid(`Invalid '${param}': string does not match pattern. ${expected}`, param, "invalid_value");
}

function* strictFaults(schema: Json, path: string[]): Generator<string> {
  const keyword = NOT_STRICT.find((key) => key in schema);
  if (keyword) yield `'${keyword}' is not permitted.`;
  if (!["type", "$ref", "anyOf", "enum", "const"].some((key) => key in schema)) yield "schema must have a 'type' key.";
  if (!hasType(schema, "object")) return;
  if (schema.additionalProperties !== false) yield "'additionalProperties' is required to be supplied and to be false.";
  const missing = Object.keys(schema.properties ?? {}).find((name) => ![schema.required].flat().includes(name));
  if (missing)
    yield `'required' is required to be supplied and to be an array including every key in properties. Missing '${missing}'.`;
  const depth = path.filter((step) => step === "properties").length;
  if (depth > MAX_STRICT_DEPTH) yield `${depth} levels of nesting exceeds limit of ${MAX_STRICT_DEPTH}.`;
}

function* schemaFaults(schema: unknown, strict: boolean): Generator<string> {
  if (!isObject(schema) || schema.type !== "object" || NOT_AT_TOP.some((key) => key in schema))
    yield `schema must have type 'object' and not have '${NOT_AT_TOP.join("'/'")}' at the top level.`;
  const fault = draftFault(schema);
  if (fault) yield fault;
  for (const [part, path] of schemasIn(schema)) {
    const context = `In context=(${path.map((step) => `'${step}'`).join(", ")}),`;
    if (hasType(part, "array") && part.items === undefined) yield `${context} array schema missing items.`;
    if (strict) for (const reason of strictFaults(part, path)) yield `${context} ${reason}`;
  }
}

function* toolFaults(tools: unknown, path: string): Generator<ApiError> {
  for (const [at, { type, name, parameters, strict, tools: inner }] of objectsIn(tools).entries()) {
    const param = `${path}[${at}]`;
    if (type === "function" || type === "custom" || type === "namespace") yield* nameFaults(name, `${param}.name`);
    yield* toolFaults(inner, `${param}.tools`);
    if (type !== "function" || Object.keys(parameters ?? {}).length === 0) continue;
    for (const reason of schemaFaults(parameters, strict === true)) {
      yield invalid(
        `Invalid schema for function '${name}': ${reason}`,
        `${param}.parameters`,
        "invalid_function_parameters",
      );
    }
  }
}

function* formatFaults(text: unknown): Generator<ApiError> {
  const format = isObject(text) && text.format;
  if (!isObject(format) || format.type !== "json_schema") return;
  yield* nameFaults(format.name, "text.format.name");
  if (format.strict !== true) return;
  for (const reason of schemaFaults(format.schema, true)) {
    yield invalid(
      `Invalid schema for response_format '${format.name}': ${reason}`,
      "text.format.schema",
      "invalid_json_schema",
    );
  }
}

function* itemFaults(item: Json, param: string, stores: boolean): Generator<ApiError> {
  const { type, id, encrypted_content: encrypted } = item;
  yield* toolFaults(item.tools, `${param}.tools`);
  yield* lengthFaults(item.call_id, MAX_CALL_ID_LENGTH, `${param}.call_id`);
  for (const field of ["content", "output"]) {
    for (const text of textsIn(item[field])) yield* lengthFaults(text, MAX_TEXT_LENGTH, `${param}.${field}`);
  }
  if (type === "function_call") yield* nameFaults(item.name, `${param}.name`);
  if (item.role !== undefined && (type ?? "message") === "message" && item.content == null)
    yield invalid(`Missing required parameter: '${param}.content'.`, `${param}.content`, "missing_required_parameter");
  if (type === "reasoning" && encrypted && !isSigned("responses", "", encrypted))
    yield invalid(
      `The encrypted content for item ${id} could not be verified.`,
      undefined,
      "invalid_encrypted_content",
    );
  if (!stores && (type === "item_reference" || (type === "reasoning" && id && !encrypted))) {
    const message = `Item with id '${id}' not found. Items are not persisted when \`store\` is set to false.`;
    yield { status: 404, message, param: "input" };
  }
}

function* pairingFaults(items: Json[], body: Json): Generator<ApiError> {
  const twice = repeatedIn(items.flatMap(({ id }) => id ?? []));
  if (twice)
    yield invalid(
      `Duplicate item found with id ${twice}. Remove duplicate items from your input and try again.`,
      "input",
    );
  // Then the call may be among what the provider has stored.
  const refers = body.previous_response_id || body.conversation || items.some(({ type }) => type === "item_reference");
  for (const [type, name] of Object.entries(CALLS)) {
    const idsOf = (wanted: string) => new Set(items.filter((item) => item.type === wanted).map((item) => item.call_id));
    const [calls, outputs] = [idsOf(type), idsOf(`${type}_output`)];
    for (const id of calls) if (!outputs.has(id)) yield invalid(`No tool output found for ${name} ${id}.`, "input");
    for (const id of refers ? [] : outputs) {
      if (!calls.has(id)) yield invalid(`No tool call found for ${name} output with call_id ${id}.`, "input");
    }
  }
}

export function* responsesFaults(request: Received): Generator<ApiError> {
  const { body, headers, kind } = request;
  if (!/^Bearer \S/i.test(headers.authorization ?? "") && !headers["api-key"])
    yield { status: 401, message: "Missing bearer or basic authentication in header" };
  if (hasLoneSurrogate(request)) yield invalid("Invalid body: failed to parse JSON value.", undefined, "invalid_json");
  if (kind === "search") return;
  if (!body.model) yield invalid("Missing required parameter: 'model'.", "model", "missing_required_parameter");
  const items = objectsIn(body.input);
  const hasInput = items.length > 0 || (typeof body.input === "string" && body.input !== "");
  if (!hasInput && !body.previous_response_id && !body.prompt && !body.conversation) {
    const message = `One of "input" or "previous_response_id" or 'prompt' or 'conversation' must be provided.`;
    yield invalid(message, undefined, "missing_required_parameter");
  }
  if (body.max_output_tokens != null && isBelow(body.max_output_tokens, MIN_OUTPUT_TOKENS)) {
    const message = `Invalid 'max_output_tokens': integer below minimum value. Expected a value >= ${MIN_OUTPUT_TOKENS}.`;
    yield invalid(message, "max_output_tokens", "integer_below_min_value");
  }
  yield* lengthFaults(body.input, MAX_TEXT_LENGTH, "input");
  for (const [at, item] of items.entries()) yield* itemFaults(item, `input[${at}]`, body.store !== false);
  yield* pairingFaults(items, body);
  yield* toolFaults(body.tools, "tools");
  yield* formatFaults(body.text);
}
