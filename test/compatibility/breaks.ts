// Finds what would break a program between two snapshots. Types, routes, commands and error codes are all described in
// JSON Schema, with three more keywords for TypeScript: `arguments` of a generic, `calls`, and a class's `abstract`.
//
// A snapshot maps a name to { flow, schema }, or a reference (#…) to its schema. The flow says who makes the values:
// "in", the user, so what is accepted may only grow; "out", turnhold, so what is promised may only grow; "either", for
// an exported type, whose direction is checked where it is used. On the way from a constructor to its instance the flow
// is "new", since only a user who has the constructor can extend the class.

const OPPOSITE = { in: "out", out: "in", either: "either", new: "in" };
const LOWER_BOUNDS = ["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS = ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"];

/** A schema as a list of alternatives, none of which is a union or a reference. Each keeps its last reference. */
function alternatives(schema, snapshot) {
  const { $ref, anyOf, oneOf, allOf, enum: values, ...own } = schema;
  const each = (parts) => parts.flatMap((part) => alternatives({ ...part }, snapshot).map((it) => merge(it, own)));
  if ($ref) return each([snapshot[$ref]]).map((it) => ({ definition: $ref, ...it }));
  if (anyOf ?? oneOf) return each(anyOf ?? oneOf);
  if (allOf) {
    const cross = (left, part) => left.flatMap((a) => alternatives(part, snapshot).map((b) => merge(a, b)));
    return allOf.reduce(cross, [own]);
  }
  if (values) return values.map((value) => ({ ...own, const: value }));
  return Array.isArray(own.type) ? own.type.map((type) => ({ ...own, type })) : [own];
}

function merge(a, b) {
  if (!a.properties || !b.properties) return { ...a, ...b };
  const required = [...(a.required ?? []), ...(b.required ?? [])];
  return { ...a, ...b, properties: { ...a.properties, ...b.properties }, required };
}

const isConstant = (schema) => "const" in schema;
const typeOf = (schema) => (!isConstant(schema) ? schema.type : schema.const === null ? "null" : typeof schema.const);
const isAnything = (schema) => typeOf(schema) === undefined;
const tagOf = ({ properties = {} }) =>
  ["type", "event", "kind"].map((name) => properties[name]?.const ?? properties[name]?.enum?.join()).find(Boolean);
/** A list of tags may have grown. One that has lost a value is then found by comparing the two. */
const mayBeSame = (a, b) => {
  const [was, now] = [a, b].map((schema) => tagOf(schema)?.toString().split(","));
  return !was || !now || was.some((tag) => now.includes(tag));
};
const show = (schema) =>
  isConstant(schema) ? JSON.stringify(schema.const) : (tagOf(schema) ?? schema.type ?? "anything");
const broken = (problem, path = "") => ({ path, problem });
const below = (step, breaks) => breaks.map((it) => ({ ...it, path: step + it.path }));

/** Gives a break in a shared definition an id, which is the same by whatever path it is reached. */
function within(owner, breaks) {
  if (!owner.definition) return breaks;
  // A generic type has a definition for each of its arguments. All of them have the same members.
  const members = Object.keys(owner.properties ?? {});
  const place = members.length > 1 ? `${show(owner)} ${members}` : owner.definition;
  return breaks.map((it) => ({ id: `${place} ${it.path} ${it.problem}`, ...it }));
}

/** Of the breaks against each alternative, those against the one whose own members match best. */
function closest(results) {
  const own = (breaks) => breaks.filter(({ path }) => /^(\.\w+)?$/.test(path)).length;
  return results.sort((a, b) => own(a) - own(b) || a.length - b.length)[0];
}

function includes(wide, narrow) {
  if (isAnything(wide)) return true;
  if (isConstant(wide)) return wide.const === narrow.const;
  return wide.type === typeOf(narrow) || (wide.type === "number" && narrow.type === "integer");
}

function tightened(was, now) {
  return [
    ...LOWER_BOUNDS.filter((key) => now[key] > (was[key] ?? -Infinity)),
    ...UPPER_BOUNDS.filter((key) => now[key] < (was[key] ?? Infinity)),
    ...["pattern", "format"].filter((key) => now[key] && now[key] !== was[key] && !isConstant(was)),
    ...(now.additionalProperties === false && was.additionalProperties !== false ? ["additionalProperties"] : []),
    ...(was.readOnly && !now.readOnly ? ["readonly"] : []),
  ].map((key) => broken(`is narrowed by its ${key}`));
}

class Comparison {
  readonly #known = new Map();

  constructor(
    readonly before,
    readonly after,
  ) {}

  schemas(was, now, flow) {
    if (!was.$ref && !now.$ref) return this.#unions(was, now, flow);
    const key = JSON.stringify([was, now, flow]);
    if (!this.#known.has(key)) {
      // A type that contains itself is taken to be unbroken there.
      this.#known.set(key, []);
      this.#known.set(key, this.#unions(was, now, flow));
    }
    return this.#known.get(key);
  }

  #unions(was, now, flow) {
    const [olds, news] = [alternatives(was, this.before), alternatives(now, this.after)];
    if (flow !== "in" && olds.some(isAnything)) return [];
    const breaks = olds.flatMap((old) => {
      const candidates = news.filter((it) => includes(it, old) && mayBeSame(old, it));
      if (candidates.length === 0) {
        const lost = [broken(`can no longer be ${show(old)}`)];
        // A value has left its list. A whole type has left only this place, and its definition may be unchanged.
        return isConstant(old) ? within(old, lost) : lost;
      }
      const results = candidates.map((it) => (isAnything(it) ? [] : this.#one(old, it, flow)));
      return within(old, closest(results));
    });
    if (flow !== "out") return breaks;
    // A list of codes or of events may grow. A value that gains another type, or null, would surprise its reader.
    const isExpected = (it) => olds.some((old) => includes(old, it) || (isConstant(it) && typeOf(old) === typeOf(it)));
    return [...breaks, ...news.filter((it) => !isExpected(it)).map((it) => broken(`may now be ${show(it)}`))];
  }

  #one(was, now, given) {
    // Users take an instance from us even where they pass it back, so a class may gain members.
    const flow = was.abstract ? "out" : given;
    const breaks = flow === "in" ? tightened(was, now) : [];
    if (flow === "in" && "default" in was && JSON.stringify(was.default) !== JSON.stringify(now.default))
      breaks.push(broken("has another default"));
    if (flow === "out" && now.readOnly && !was.readOnly) breaks.push(broken("is now readonly"));
    for (const key of ["items", "additionalProperties"]) {
      if (typeof was[key] !== "object") continue;
      if (typeof now[key] === "object") breaks.push(...below("[]", this.schemas(was[key], now[key], flow)));
      else if (flow === "out") breaks.push(broken("was removed", "[]"));
    }
    for (const [at, argument] of (was.arguments ?? []).entries())
      breaks.push(...this.schemas(argument, now.arguments?.[at] ?? {}, flow));
    for (const call of was.calls ?? []) breaks.push(...this.#overloads(call, now.calls ?? [], flow));
    return [...breaks, ...this.#members(was, now, flow, given === "new")];
  }

  #overloads(was, calls, flow) {
    const results = calls.map((now) => [
      ...below("(…)", this.schemas(was.parameters, now.parameters, OPPOSITE[flow])),
      ...below("()", this.schemas(was.returns, now.returns, flow)),
    ]);
    return results.sort((a, b) => a.length - b.length)[0] ?? [broken("can no longer be called")];
  }

  #members(was, now, flow, canExtend) {
    const breaks = Object.entries(was.properties ?? {}).flatMap(([name, old]) => {
      const member = now.properties?.[name];
      if (!member) return [broken("was removed", `.${name}`)];
      // Users implement an abstract member, and may also call it.
      const flows =
        canExtend && was.abstract?.includes(name) ? ["in", "out"] : [name === "new" && old.calls ? "new" : flow];
      return flows.flatMap((each) => below(`.${name}`, this.schemas(old, member, each)));
    });
    const only = (these = [], those = []) => these.filter((name) => !those.includes(name));
    const demanded = [
      ...(canExtend ? only(now.abstract, was.abstract) : []),
      ...(flow === "in" ? only(now.required, was.required) : []),
    ];
    const withdrawn = flow === "out" ? only(was.required, now.required).filter((name) => now.properties?.[name]) : [];
    return [
      ...breaks,
      ...demanded.map((name) => broken("is newly required", `.${name}`)),
      ...withdrawn.map((name) => broken("may now be absent", `.${name}`)),
    ];
  }
}

/** The export, command, code or route that a snapshot's entry is about. A class has three entries. */
export const nameOf = (entry) => entry.replace(/^type |<>$/g, "");

/** A path as a changelog has it: `Agent(…).db` for `Agent.new(…).0.db`, and `Agent.run` for `Agent.new().run`. */
const plain = (path) => path.replace(/^\.new(\(\))?(?=[.(])|(?<=\(…\))\.0(?=\.)/g, "");

/** Each break as the sentences that state it, one for every path to it, the shortest first. */
export function breaks(before, after, isGuarded = (_name) => true) {
  const comparison = new Comparison(before, after);
  const found = new Map();
  for (const [entry, { flow, schema }] of Object.entries(before)) {
    if (entry.startsWith("#") || !isGuarded(nameOf(entry))) continue;
    const now = after[entry];
    const own = now ? comparison.schemas(schema, now.schema, flow) : [broken("was removed")];
    const name = now ? entry.replace(/^type /, "") : nameOf(entry);
    for (const { path, problem, id } of own) {
      const sentence = `\`${name}${plain(path)}\` ${problem}`;
      const key = id ?? sentence;
      found.set(key, (found.get(key) ?? new Set()).add(sentence));
    }
  }
  return [...found.values()].map((sentences) => [...sentences].sort((a, b) => a.length - b.length));
}
