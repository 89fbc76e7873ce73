import { type ReactNode, useState } from "react";
import { Button, CopyButton } from "../ui/buttons.js";
import { plural } from "../ui/format.js";
import { Highlighted } from "./highlight.js";

const SHOWN_AT_FIRST = 20_000;

interface CodeProps {
  text: string;
  language?: string;
  title?: string;
}

export function Code({ text, language = "", title = language }: CodeProps): ReactNode {
  const [isWhole, setWhole] = useState(false);
  const shown = isWhole ? text : text.slice(0, SHOWN_AT_FIRST);
  return (
    <div className="code">
      <header>
        <span className="clip">{title || "text"}</span>
        <CopyButton text={text} />
      </header>
      <pre>
        <code>
          <Highlighted text={shown} language={language} />
        </code>
      </pre>
      {shown !== text && (
        <Button kind="quiet" onClick={() => setWhole(true)}>
          Show {plural(text.length - shown.length, "more character")}
        </Button>
      )}
    </div>
  );
}
