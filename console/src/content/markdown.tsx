import { ImageOff } from "lucide-react";
import { createContext, lazy, memo, type ReactNode, Suspense, use, useDeferredValue } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { Boundary, Loading } from "../ui/states.js";
import { Code } from "./code.js";

const Chart = lazy(() => import("./chart.js"));

/** Parsing more than this would stall the page. */
const MAX_MARKDOWN = 100_000;

const Streaming = createContext(false);

/** How to show a file of the workspace, where there is one. */
export const OpenFile = createContext<((path: string) => void) | undefined>(undefined);

export function ChartBlock({ text }: { text: string }): ReactNode {
  const waiting = (
    <figure className="chart pending">
      <Loading />
    </figure>
  );
  const source = <Code text={text} language="json" title="chart, which cannot be drawn" />;
  const otherwise = use(Streaming) ? waiting : source;
  return (
    <Boundary key={text} fallback={source}>
      <Suspense fallback={waiting}>
        <Chart text={text} otherwise={otherwise} />
      </Suspense>
    </Boundary>
  );
}

/** A relative link would lead to a route of this server, so it opens the workspace's file or nothing. */
function Link({ href = "", children }: { href?: string | undefined; children?: ReactNode }): ReactNode {
  const openFile = use(OpenFile);
  if (/^(https?:\/\/|mailto:)/i.test(href)) {
    return (
      <a href={href} title={href} target="_blank" rel="noopener noreferrer nofollow">
        {children}
      </a>
    );
  }
  const path = /^(?:\/workspace\/|\.\/)?([^/#?:][^#?:]*)/.exec(href)?.[1];
  if (!path || !openFile) return children;
  const decoded = new URLSearchParams(`p=${path.replace(/[+&]/g, encodeURIComponent)}`).get("p") ?? path;
  return (
    <button type="button" className="link" onClick={() => openFile(decoded)}>
      {children}
    </button>
  );
}

const COMPONENTS: Components = {
  a: Link,
  // Loading it would tell its host whatever the model put in the URL.
  img: ({ src, alt }) => (
    <Link href={src}>
      <ImageOff aria-hidden /> {alt || "image"}
    </Link>
  ),
  table: ({ children }) => (
    <div className="table">
      <table>{children}</table>
    </div>
  ),
  pre({ node }) {
    const code = node?.children[0]?.type === "element" ? node.children[0] : undefined;
    const language = /language-([^,]+)/.exec(String(code?.properties.className))?.[1]?.toLowerCase() ?? "";
    const text = code?.children[0]?.type === "text" ? code.children[0].value.replace(/\n$/, "") : "";
    return language === "chart" ? <ChartBlock text={text} /> : <Code text={text} language={language} />;
  },
};

const PLUGINS = [remarkGfm];

const Parsed = memo(function Parsed({ text }: { text: string }): ReactNode {
  const plain = <Code text={text} />;
  if (text.length > MAX_MARKDOWN) return plain;
  return (
    <Boundary fallback={plain}>
      <ReactMarkdown remarkPlugins={PLUGINS} components={COMPONENTS}>
        {text}
      </ReactMarkdown>
    </Boundary>
  );
});

/** HTML in the text is shown as the text that it is. */
export function Markdown({ text, streaming = false }: { text: string; streaming?: boolean }): ReactNode {
  const shown = useDeferredValue(text);
  return (
    <div className="prose">
      <Streaming value={streaming || shown !== text}>
        <Parsed text={shown} />
      </Streaming>
    </div>
  );
}
