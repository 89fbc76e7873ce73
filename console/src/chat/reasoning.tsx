import type { ReactNode } from "react";
import { Markdown } from "../content/markdown.js";
import { Fold } from "./fold.js";

/** It is plain text while it grows, since Markdown would be parsed again whole for each piece. */
export function Reasoning({ text, streaming }: { text: string; streaming: boolean }): ReactNode {
  return (
    <Fold className="reasoning" summary={streaming ? "Thinking…" : "Reasoning"}>
      {streaming ? <p className="growing">{text.trimStart()}</p> : <Markdown text={text} />}
    </Fold>
  );
}
