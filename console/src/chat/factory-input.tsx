import type { ReactNode } from "react";
import { type ComponentKey, nameOf } from "../api/catalog.js";
import { keep, recall } from "../ui/store.js";

const shelfOf = (owner: ComponentKey): string => `input:${nameOf(owner)}`;

export function readFactoryInput(owner: ComponentKey): Record<string, unknown> | undefined {
  try {
    return JSON.parse(recall("sessionStorage", shelfOf(owner)).trim() || "null") ?? undefined;
  } catch {
    throw new Error('The factory\'s input must be a JSON object, such as {"name": "value"}.');
  }
}

/** What a factory builds its component from. It is sent with each message. */
export function FactoryInput({ owner, schema }: { owner: ComponentKey; schema: { properties?: object } }): ReactNode {
  const fields = Object.keys(schema.properties ?? {}).map((name) => `"${name}": …`);
  return (
    <label className="field">
      <small>Factory input</small>
      <input
        placeholder={`{${fields.join(", ")}}`}
        spellCheck={false}
        defaultValue={recall("sessionStorage", shelfOf(owner))}
        onChange={({ target }) => keep("sessionStorage", shelfOf(owner), target.value)}
      />
    </label>
  );
}
