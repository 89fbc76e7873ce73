import type { ITheme } from "@xterm/xterm";

const VARIABLES: Partial<Record<keyof ITheme, string>> = {
  background: "--surface",
  foreground: "--text",
  cursor: "--accent",
  cursorAccent: "--surface",
  selectionBackground: "--series-3",
  red: "--red",
  green: "--green",
  yellow: "--amber",
  blue: "--blue",
  magenta: "--violet",
  cyan: "--accent",
};

/** The console's colours as they are now. xterm.js takes no CSS variables, so an element has to resolve them. */
export function themeAt(element: HTMLElement): ITheme {
  const colours = Object.entries(VARIABLES).map(([name, variable]) => {
    element.style.color = `var(${variable})`;
    return [name, getComputedStyle(element).color];
  });
  element.style.color = "";
  return Object.fromEntries(colours);
}

export function onThemeChange(changed: () => void, signal: AbortSignal): void {
  const observer = new MutationObserver(changed);
  observer.observe(document.documentElement, { attributeFilter: ["data-theme"] });
  signal.addEventListener("abort", () => observer.disconnect());
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", changed, { signal });
}
