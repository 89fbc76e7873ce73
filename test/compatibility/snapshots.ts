// Snapshots of the commands, the error codes and the routes, in the form that breaks.ts compares.
import { program } from "../../src/cli/program.js";
import { ERROR_CODES } from "../../src/core/errors.js";
import { AgentServer } from "../../src/index.js";
import { newDb } from "../support/agents.js";
import { compile, entryPoints, typeSnapshot } from "./type-snapshot.js";

const objectOf = (entries, required = []) => ({ type: "object", properties: Object.fromEntries(entries), required });

function formsOf({ argChoices, defaultValue, variadic }, takesOne, needsOne) {
  const word = argChoices ? { enum: argChoices } : { type: "string" };
  const forms = [takesOne && word, variadic && { type: "array", items: word }, !needsOne && { const: true }];
  return { anyOf: forms.filter(Boolean), default: defaultValue };
}

export function cliSnapshot(command = program(), above = "") {
  const flags = command.options.flatMap((option) => {
    const schema = formsOf(option, option.required || option.optional, option.required);
    return [option.long, option.short].filter(Boolean).map((name) => [name, schema]);
  });
  const words = command.registeredArguments.map((argument, at) => [`${at}`, formsOf(argument, true, true)]);
  const required = [
    ...command.options.filter(({ mandatory }) => mandatory).map(({ long }) => long),
    ...command.registeredArguments.flatMap(({ required }, at) => (required ? `${at}` : [])),
  ];
  const schema = { ...objectOf([...flags, ...words], required), default: command._defaultCommandName ?? undefined };
  const snapshots = [command.name(), ...command.aliases()].flatMap((name) => [
    { [above + name]: { flow: "in", schema } },
    ...command.commands.map((inner) => cliSnapshot(inner, `${above}${name} `)),
  ]);
  return JSON.parse(JSON.stringify(Object.assign({}, ...snapshots)));
}

export const errorSnapshot = (codes = ERROR_CODES) =>
  Object.fromEntries(codes.map((code) => [code, { flow: "out", schema: {} }]));

export async function apiDocument() {
  const server = new AgentServer({ db: newDb(), logger: false, registry: {} });
  try {
    return await (await server.fetch(new Request("http://localhost/openapi.json"))).json();
  } finally {
    await server.close();
  }
}

const byType = (content = {}) => objectOf(Object.entries(content).map(([type, { schema }]) => [type, schema ?? {}]));

export function apiSnapshot({ paths, components }) {
  const snapshot = {};
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, operation] of Object.entries(methods)) {
      const { parameters = [], requestBody, responses, operationId } = operation;
      const route = `${method.toUpperCase()} ${path}`;
      const inputs = parameters.map((it) => [`${it.in} ${it.name}`, it.schema, it.required]);
      if (requestBody) inputs.push(["body", byType(requestBody.content), requestBody.required]);
      const required = inputs.filter(([, , isRequired]) => isRequired).map(([name]) => name);
      snapshot[route] = { flow: "in", schema: objectOf(inputs, required) };
      for (const [status, { content }] of Object.entries(responses)) {
        // Every refusal has the same body, and one that can no longer happen breaks nobody.
        if (status < 400) snapshot[`${route} ${status}`] = { flow: "out", schema: byType(content) };
      }
      snapshot[`${route} operationId`] = { flow: "in", schema: { const: operationId } };
      snapshot[`${route} scopes`] = { flow: "in", schema: { const: operation["x-access"] } };
    }
  }
  snapshot["any refusal"] = { flow: "out", schema: { $ref: "#/components/schemas/Error" } };
  for (const [name, schema] of Object.entries(components.schemas)) snapshot[`#/components/schemas/${name}`] = schema;
  // A property of that name has a schema, not text.
  return JSON.parse(
    JSON.stringify(snapshot, (key, it) => (key === "description" && typeof it === "string" ? undefined : it)),
  );
}

let declarations = null;

/** Compiled once, since that is most of what these tests cost. */
export function publicDeclarations() {
  const entries = declarations?.entries ?? entryPoints();
  declarations ??= { entries, program: compile(Object.values(entries)) };
  return declarations;
}

export const SNAPSHOTS = {
  types: () => typeSnapshot(publicDeclarations().program, publicDeclarations().entries),
  commands: () => cliSnapshot(),
  errors: () => errorSnapshot(),
  routes: async () => apiSnapshot(await apiDocument()),
};
