import type { RootContent } from "hast";
import dockerfile from "highlight.js/lib/languages/dockerfile";
import { common, createLowlight } from "lowlight";

export interface Token {
  text: string;
  className: string;
}

const lowlight = createLowlight({ ...common, dockerfile });

/** The tokens of each line, or nothing for a language that is not known. */
export function tokenize(text: string, language: string): Token[][] | undefined {
  if (!lowlight.registered(language)) return undefined;
  const lines: Token[][] = [[]];
  const walk = (node: RootContent, className: string): void => {
    if (node.type === "element") {
      const own = Array.isArray(node.properties.className) ? node.properties.className.join(" ") : className;
      for (const child of node.children) walk(child, own);
    } else if (node.type === "text") {
      for (const [at, part] of node.value.split("\n").entries()) {
        if (at > 0) lines.push([]);
        if (part) lines.at(-1)?.push({ text: part, className });
      }
    }
  };
  for (const node of lowlight.highlight(language, text).children) walk(node, "");
  return lines;
}
