import { createElement, Fragment, memo, type ReactNode, useEffect, useMemo } from "react";
import { baseName } from "../ui/format.js";
import { Store, useStore } from "../ui/store.js";
import type { Token, tokenize } from "./grammars.js";

/** Some grammars take quadratic time on a long line, and would stall the page. */
const MAX_CHARACTERS = 150_000;
const MAX_LINE = 2000;

const grammars = new Store<typeof tokenize | undefined>(undefined);

export const languageOf = (path: string): string => baseName(path).toLowerCase().replace(/.*\./, "");

/** Nothing until the grammars have loaded, or if they cannot be: the text is then plain. */
export function useTokens(text: string, language: string): Token[][] | undefined {
  const loaded = useStore(grammars);
  useEffect(() => {
    if (!language || loaded) return;
    import("./grammars.js").then(
      (module) => grammars.set(module.tokenize),
      () => {},
    );
  }, [language, loaded]);
  return useMemo(() => {
    if (!language || text.length > MAX_CHARACTERS || text.split("\n").some(({ length }) => length > MAX_LINE)) return;
    return loaded?.(text, language);
  }, [loaded, text, language]);
}

export function spansOf(tokens: Token[]): ReactNode {
  const spans = tokens.map(({ text, className }) => (className ? createElement("span", { className }, text) : text));
  return createElement(Fragment, null, ...spans);
}

export const Highlighted = memo(function Highlighted({
  text,
  language,
}: {
  text: string;
  language: string;
}): ReactNode {
  const lines = useTokens(text, language);
  if (!lines) return text;
  return lines.map((tokens, at) => (
    // biome-ignore lint/suspicious/noArrayIndexKey: a line is its place
    <Fragment key={at}>
      {at > 0 && "\n"}
      {spansOf(tokens)}
    </Fragment>
  ));
});
