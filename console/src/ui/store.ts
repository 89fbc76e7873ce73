import { useSyncExternalStore } from "react";

/** One value that components can watch. */
export class Store<Value> {
  #value: Value;
  readonly #listeners = new Set<() => void>();

  constructor(value: Value) {
    this.#value = value;
  }

  readonly get = (): Value => this.#value;

  readonly set = (value: Value): void => {
    this.#value = value;
    for (const listener of this.#listeners) listener();
  };

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  };
}

export const useStore = <Value>(store: Store<Value>): Value => useSyncExternalStore(store.subscribe, store.get);

type Shelf = "localStorage" | "sessionStorage";

/** Servers under two base paths of one origin keep apart. */
export const keyOf = (name: string): string => `turnhold:${location.pathname.replace(/\/$/, "")}:${name}`;

// A browser may refuse storage, or have none left. The console then only forgets.

export function recall(shelf: Shelf, name: string): string {
  try {
    return window[shelf].getItem(keyOf(name)) ?? "";
  } catch {
    return "";
  }
}

export function keep(shelf: Shelf, name: string, value: string): void {
  try {
    if (value) window[shelf].setItem(keyOf(name), value);
    else window[shelf].removeItem(keyOf(name));
  } catch {}
}

/** Drops all that the tab holds for this server. */
export function forgetTab(): void {
  try {
    for (const key of Object.keys(sessionStorage)) if (key.startsWith(keyOf(""))) sessionStorage.removeItem(key);
  } catch {}
}

/** A setting that outlasts the tab. */
export function preference(name: string): Store<string> {
  const store = new Store(recall("localStorage", name));
  store.subscribe(() => keep("localStorage", name, store.get()));
  return store;
}
