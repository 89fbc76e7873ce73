import { isObject, type Json } from "../../core/json.js";
import { sniffMediaType } from "../../core/media-type.js";
import { type ApiError, objectsIn, type Received } from "../dialect.js";
import { isSigned } from "../signature.js";
import { hasLoneSurrogate, isBelow, repeatedIn } from "./json.js";
import { draftFault, hasType, schemasIn } from "./schemas.js";

/** What the Messages API refuses. Clients recognise these errors by their words, so the words are the API's. */

const MAX_REQUEST_BYTES = 32 * 2 ** 20;
const MAX_IMAGE_BYTES = 10 * 2 ** 20;
const MAX_CACHE_MARKS = 4;
const MIN_THINKING_TOKENS = 1024;
const TOOL_NAME = /^[a-zA-Z0-9_-]{1,128}$/;
const PROPERTY_NAME = /^[a-zA-Z0-9_.-]{1,64}$/;
const CALL_ID = /^[a-zA-Z0-9_-]+$/;
const IMAGE_TYPES = ["image/jpeg", "image/png", "image/gif", "image/webp"];
const NOT_STRICT = ["oneOf", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxItems"];

/** The API joins neighbouring messages of one role. */
interface Turn {
  role: unknown;
  path: string;
  blocks: Json[];
}

function blocksOf(content: unknown): Json[] {
  return typeof content === "string" && content ? [{ type: "text", text: content }] : objectsIn(content);
}

function turnsOf(messages: Json[]): Turn[] {
  const turns: Turn[] = [];
  for (const [at, { role, content }] of messages.entries()) {
    const last = turns.at(-1);
    if (last && last.role === role) last.blocks.push(...blocksOf(content));
    else if (role !== "system") turns.push({ role, path: `messages.${at}`, blocks: blocksOf(content) });
  }
  return turns;
}

function* imageFaults(source: unknown, path: string): Generator<string> {
  if (!isObject(source) || source.type !== "base64") return;
  const [data, type] = [String(source.data ?? ""), String(source.media_type)];
  const at = `${path}.image.source.base64`;
  if (!IMAGE_TYPES.includes(type)) yield `${at}.media_type: Input should be '${IMAGE_TYPES.join("', '")}'`;
  if (!data) yield `${at}: image cannot be empty`;
  if (data.length > MAX_IMAGE_BYTES)
    yield `${at}: image exceeds 10 MB maximum: ${data.length} bytes > ${MAX_IMAGE_BYTES} bytes`;
  if (sniffMediaType(Buffer.from(data.slice(0, 64), "base64")) !== type)
    yield `${at}.data: Image does not match the provided media type ${type}`;
}

function* blockFaults(block: Json, path: string): Generator<string> {
  if (block.type === "text") {
    if (!block.text) yield "messages: text content blocks must be non-empty";
    if (!String(block.text).trim()) yield "messages: text content blocks must contain non-whitespace text";
  } else if (block.type === "thinking") {
    if (block.signature === undefined) yield `${path}.thinking.signature: Field required`;
    if (!isSigned("messages", block.thinking, block.signature))
      yield `${path}: Invalid \`signature\` in \`thinking\` block`;
  } else if (block.type === "tool_use") {
    if (!CALL_ID.test(String(block.id ?? "")))
      yield `${path}.tool_use.id: String should match pattern '${CALL_ID.source}'`;
    if (!isObject(block.input)) yield `${path}.tool_use.input: Input should be a valid dictionary`;
  } else if (block.type === "tool_result") {
    if (block.is_error && blocksOf(block.content).length === 0)
      yield `${path}.tool_result: content cannot be empty if \`is_error\` is true`;
    for (const [at, part] of objectsIn(block.content).entries()) {
      if (part.type === "image") yield* imageFaults(part.source, `${path}.tool_result.content.${at}`);
    }
  } else if (block.type === "image") yield* imageFaults(block.source, path);
  else if (block.type === undefined) yield `${path}.type: Field required`;
}

function* messageFaults(messages: Json[]): Generator<string> {
  if (messages.length === 0) yield "messages: at least one message is required";
  for (const [at, { role, content }] of messages.entries()) {
    if (role !== "user" && role !== "assistant" && role !== "system") yield `messages: Unexpected role "${role}".`;
    const blocks = blocksOf(content);
    const isPrefill = role === "assistant" && at === messages.length - 1;
    // Claude Code changes a setting midway with a system message that has no content.
    if (blocks.length === 0 && !isPrefill && role !== "system")
      yield `messages.${at}: all messages must have non-empty content except for the optional final assistant message`;
    for (const [index, block] of blocks.entries()) yield* blockFaults(block, `messages.${at}.content.${index}`);
    if (isPrefill && /\s$/.test(String(blocks.at(-1)?.text)))
      yield "messages: final assistant content cannot end with trailing whitespace";
  }
}

function* pairingFaults(turns: Turn[]): Generator<string> {
  const callsIn = (turn?: Turn): unknown[] =>
    turn?.blocks.flatMap(({ type, id }) => (type === "tool_use" ? [id] : [])) ?? [];
  const resultsIn = (blocks: Json[]): unknown[] =>
    blocks.filter(({ type }) => type === "tool_result").map((block) => block.tool_use_id);
  if (repeatedIn(turns.flatMap(callsIn))) yield "messages: `tool_use` ids must be unique";
  for (const [at, turn] of turns.entries()) {
    const results = resultsIn(turn.blocks);
    const stray = results.findIndex((id) => !callsIn(turns[at - 1]).includes(id));
    if (stray >= 0) {
      yield `${turn.path}: unexpected \`tool_use_id\` found in \`tool_result\` blocks: ${results[stray]}. Each \`tool_result\` block must have a corresponding \`tool_use\` block in the previous message.`;
    }
    const twice = repeatedIn(results);
    if (twice)
      yield `${turn.path}: each tool_use must have a single result. Found multiple \`tool_result\` blocks with id: ${twice}`;
    // Results count only at the start of the next message.
    const next = turns[at + 1]?.blocks ?? [];
    const answered = resultsIn(next.slice(0, resultsIn(next).length));
    const open = callsIn(turn).filter((id) => !answered.includes(id));
    if (open.length > 0) {
      yield `${turn.path}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${open.join(", ")}. Each \`tool_use\` block must have a corresponding \`tool_result\` block in the next message.`;
    }
  }
}

function* strictFaults(schema: unknown, path: string): Generator<string> {
  for (const [part] of schemasIn(schema)) {
    if (hasType(part, "object") && part.additionalProperties !== false)
      yield `${path}: For 'object' type, 'additionalProperties' must be explicitly set to false`;
    if (Number(part.minItems) > 1)
      yield `${path}: For 'array' type, 'minItems' values other than 0 or 1 are not supported`;
    const keyword = NOT_STRICT.find((key) => key in part);
    if (keyword) yield `${path}: For '${part.type}' type, property '${keyword}' is not supported`;
  }
}

function* toolFaults(tools: Json[], choice: unknown): Generator<string> {
  const names = tools.flatMap(({ name }) => name ?? []);
  if (repeatedIn(names)) yield "tools: Tool names must be unique.";
  if (isObject(choice) && choice.type === "tool" && !names.some((name) => name === choice.name))
    yield `Tool '${choice.name}' not found in provided tools`;
  for (const [at, { type = "custom", name = "", input_schema: schema, strict }] of tools.entries()) {
    if (type !== "custom") continue;
    const path = `tools.${at}.custom`;
    if (!TOOL_NAME.test(String(name))) yield `${path}.name: String should match pattern '${TOOL_NAME.source}'`;
    if (!isObject(schema)) return yield `${path}.input_schema: Field required`;
    if (schema.type !== "object") yield `${path}.input_schema.type: Input should be 'object'`;
    if (schema.oneOf || schema.allOf || schema.anyOf)
      yield `${path}.input_schema: input_schema does not support oneOf, allOf, or anyOf at the top level`;
    const invalid = draftFault(schema);
    if (invalid)
      yield `${path}.input_schema: JSON schema is invalid. It must match JSON Schema draft 2020-12: ${invalid}`;
    if (Object.keys(schema.properties ?? {}).some((key) => !PROPERTY_NAME.test(key)))
      yield `${path}.input_schema.properties: Property keys should match pattern '${PROPERTY_NAME.source}'`;
    if (strict) yield* strictFaults(schema, path);
  }
}

function* thinkingFaults({ thinking, max_tokens: limit, tool_choice: choice }: Json, betas = ""): Generator<string> {
  if (!isObject(thinking) || thinking.type !== "enabled") return;
  if (isBelow(thinking.budget_tokens, MIN_THINKING_TOKENS))
    yield `thinking.enabled.budget_tokens: Input should be greater than or equal to ${MIN_THINKING_TOKENS}`;
  // With interleaved thinking the budget is that of the whole turn.
  if (Number(thinking.budget_tokens) >= Number(limit) && !betas.includes("interleaved-thinking"))
    yield "`max_tokens` must be greater than `thinking.budget_tokens`.";
  if (isObject(choice) && (choice.type === "any" || choice.type === "tool"))
    yield "Thinking may not be enabled when tool_choice forces tool use.";
}

function* bodyFaults(request: Received): Generator<string> {
  const { body, headers, kind } = request;
  if (!headers["anthropic-version"]) yield "anthropic-version: header is required";
  if (hasLoneSurrogate(request)) yield "The request body is not valid JSON: no low surrogate in string";
  for (const field of ["model", "messages", ...(kind ? [] : ["max_tokens"])]) {
    if (body[field] === undefined) yield `${field}: Field required`;
  }
  if (!kind && isBelow(body.max_tokens, 0)) yield "max_tokens: Input should be greater than or equal to 0";
  const [messages, system, tools] = [objectsIn(body.messages), objectsIn(body.system), objectsIn(body.tools)];
  if (system.some(({ text }) => !text)) yield "system: text content blocks must be non-empty";
  yield* messageFaults(messages);
  yield* pairingFaults(turnsOf(messages));
  yield* toolFaults(tools, body.tool_choice);
  yield* thinkingFaults(body, headers["anthropic-beta"]);
  const format = isObject(body.output_config) && body.output_config.format;
  if (isObject(format)) yield* strictFaults(format.schema, "output_config.format.schema");
  const blocks = [body, ...tools, ...system, ...messages.flatMap(({ content }) => objectsIn(content))];
  const marks = blocks.filter((block) => block.cache_control).length;
  if (marks > MAX_CACHE_MARKS)
    yield `A maximum of ${MAX_CACHE_MARKS} blocks with cache_control may be provided. Found ${marks}.`;
}

export function* messagesFaults(request: Received): Generator<ApiError> {
  const { headers, raw } = request;
  if (Buffer.byteLength(raw) > MAX_REQUEST_BYTES) yield { status: 413, message: "Request exceeds the maximum size" };
  if (!headers["x-api-key"] && !/^Bearer \S/i.test(headers.authorization ?? ""))
    yield { status: 401, message: "x-api-key header is required" };
  for (const message of bodyFaults(request)) yield { status: 400, message };
}
