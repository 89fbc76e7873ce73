import { clear, createStore, delMany, entries, promisifyRequest } from "idb-keyval";
import { keyOf, Store, useStore } from "../ui/store.js";
import { hasSignedOut, lastSignOut } from "./credential.js";

const KEPT_MS = 30 * 86_400_000;

type Key = [signOut: string, user: string, name: string];
type Entry = { value: unknown; at: number };

const database = createStore(keyOf("kept"), "kept");
const otherTabs = new BroadcastChannel(keyOf("kept"));
const stores = new Map<string, Store<unknown>>();
let user: string | undefined;

function storeOf(name: string): Store<unknown> {
  const store = stores.get(name) ?? new Store<unknown>(undefined);
  stores.set(name, store);
  return store;
}

otherTabs.onmessage = ({ data: [[, owner, name], value] }: MessageEvent<[Key, unknown]>) => {
  if (owner === user) storeOf(name).set(value);
};

/** Erases what is too old or from before a sign-out, and gives the rest. A browser that refuses storage has nothing. */
export async function pruneKept(): Promise<[Key, Entry][]> {
  const isLive = ([[signOut], { at }]: [Key, Entry]): boolean => signOut === lastSignOut && at > Date.now() - KEPT_MS;
  try {
    const all = await entries<Key, Entry>(database);
    const dead = all.filter((entry) => !isLive(entry)).map(([key]) => key);
    if (dead.length > 0 && !hasSignedOut()) await delMany(dead, database);
    return all.filter(isLive);
  } catch {
    return [];
  }
}

/** Loads what this user has kept. A page only ever has one user. */
export async function openKept(owner: string): Promise<void> {
  if (user !== undefined) return;
  const all = await pruneKept();
  user = owner;
  for (const [[, whose, name], { value }] of all) if (whose === owner) storeOf(name).set(value);
}

export async function eraseKept(): Promise<void> {
  user = undefined;
  try {
    await clear(database);
  } catch {}
}

export const getKept = <Value>(name: string): Value | undefined => storeOf(name).get() as Value | undefined;

/**
 * Keeps a value for the signed-in user, in all of their tabs, or with `undefined` drops it. It can be read back at
 * once. The promise says whether it will outlast the page: a browser may refuse storage, or have none left.
 */
export async function setKept(name: string, value: unknown): Promise<boolean> {
  storeOf(name).set(value);
  if (user === undefined || hasSignedOut()) return false;
  const key: Key = [lastSignOut, user, name];
  try {
    otherTabs.postMessage([key, value]);
    await database("readwrite", (table) => {
      if (value === undefined) table.delete(key);
      else table.put({ value, at: Date.now() } satisfies Entry, key);
      // Left to commit by itself, it would be aborted by a reload that follows at once.
      table.transaction.commit();
      return promisifyRequest(table.transaction);
    });
    return true;
  } catch {
    return false;
  }
}

export const useKept = <Value>(name: string): Value | undefined => useStore(storeOf(name)) as Value | undefined;
