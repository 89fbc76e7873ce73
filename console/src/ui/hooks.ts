import { type KeyboardEvent, useCallback, useEffect, useEffectEvent, useState, useSyncExternalStore } from "react";
import { Store, useStore } from "./store.js";

/** The value, once it has stopped changing. */
export function useSettled<Value>(value: Value, ms = 200): Value {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), ms);
    return () => clearTimeout(timer);
  }, [value, ms]);
  return settled;
}

export function useMedia(query: string): boolean {
  const subscribe = useCallback(
    (changed: () => void) => {
      const media = matchMedia(query);
      media.addEventListener("change", changed);
      return () => media.removeEventListener("change", changed);
    },
    [query],
  );
  return useSyncExternalStore(subscribe, () => matchMedia(query).matches);
}

const visible = new Store(!document.hidden);
document.addEventListener("visibilitychange", () => visible.set(!document.hidden));

/** A browser has six connections to a server for all of its tabs, so a hidden one gives up its streams. */
export const usePageVisible = (): boolean => useStore(visible);

/** `keys` is like "n" or "mod+k". A plain key does nothing while the user types. */
export function useShortcut(keys: string, act: () => void): void {
  const onKey = useEffectEvent((event: globalThis.KeyboardEvent) => {
    const mod = event.ctrlKey || event.metaKey;
    if (`${mod ? "mod+" : ""}${event.key}` !== keys || event.altKey || document.querySelector("dialog[open]")) return;
    if (!mod && event.target instanceof Element && event.target.closest("input, textarea, select")) return;
    event.preventDefault();
    if (!event.repeat) act();
  });
  useEffect(() => {
    const listener = (event: globalThis.KeyboardEvent): void => onKey(event);
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
}

export function useTitle(title: string): void {
  useEffect(() => {
    document.title = `${title} · turnhold`;
  }, [title]);
}

/** Up and down go through the elements marked `data-stop`. */
export function moveFocus(event: KeyboardEvent<HTMLElement>): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const stops = [...event.currentTarget.querySelectorAll<HTMLElement>("[data-stop]")];
  const at = stops.indexOf(event.target as HTMLElement);
  if (!step || at < 0) return;
  event.preventDefault();
  stops[at + step]?.focus();
}
