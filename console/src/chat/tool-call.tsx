import {
  AppWindow,
  Ban,
  Check,
  ChevronRight,
  CircleAlert,
  CirclePause,
  Server,
  SquareTerminal,
  Wrench,
} from "lucide-react";
import { type ReactNode, useState } from "react";
import { showPreview } from "../computer/show-preview.js";
import { Code } from "../content/code.js";
import { languageOf } from "../content/highlight.js";
import { endOf, LiveOutput, withoutColours } from "../content/live-output.js";
import { Button } from "../ui/buttons.js";
import { firstLine } from "../ui/format.js";
import { Spinner } from "../ui/states.js";
import { isFinal, type RunStatus } from "../ui/status.js";
import type { ShownCall } from "./block.js";
import { previewedBy, serviceCallOf } from "./service-calls.js";

/** The arguments that say most about a call, the best first. */
const TELLING = ["command", "cmd", "file_path", "path", "pattern", "query", "url", "task", "title", "description"];

const textArgument = ({ tool_args }: ShownCall, names: string[]): string | undefined =>
  names.map((name) => tool_args[name]).find((value) => typeof value === "string");

const commandOf = (tool: ShownCall): string | undefined => textArgument(tool, ["command", "cmd"]);

/** These would reorder what is shown, so that a command reads as another. */
const spelledOut = (text: string): string =>
  text.replace(/\p{Bidi_Control}/gu, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** Every argument, since someone may approve the call by it. Text of several lines is shown as it is. */
export function Arguments({ tool }: { tool: ShownCall }): ReactNode {
  const entries = Object.entries(tool.tool_args);
  const isLong = ([name, value]: [string, unknown]): boolean =>
    typeof value === "string" && (/^(command|cmd)$/.test(name) || value.includes("\n"));
  const rest = entries.filter((entry) => !isLong(entry));
  const json = spelledOut(JSON.stringify(Object.fromEntries(rest), null, 2));
  const language = languageOf(textArgument(tool, ["file_path", "path"]) ?? "");
  return (
    <>
      {entries.filter(isLong).map(([name, value]) => (
        <Code
          key={name}
          title={name}
          text={spelledOut(String(value))}
          language={value === commandOf(tool) ? "bash" : language}
        />
      ))}
      {rest.length > 0 && (
        <Code title="arguments" language="json" text={json.length < 72 ? json.replace(/\n */g, " ") : json} />
      )}
    </>
  );
}

function outcomeOf({ result, tool_call_error, confirmed }: ShownCall, status: RunStatus): [string, ReactNode] {
  // An answer holds for one call alone, so another under the same id may have been made.
  if (confirmed === false && tool_call_error !== false) return ["Denied", <Ban key="" aria-hidden />];
  if (tool_call_error) return ["Failed", <CircleAlert key="" aria-hidden />];
  if (result !== null) return ["Done", <Check key="" aria-hidden />];
  if (isFinal(status)) return ["Unfinished", <Ban key="" aria-hidden />];
  return status === "PAUSED" ? ["Waiting", <CirclePause key="" aria-hidden />] : ["Running", <Spinner key="" />];
}

const GLIMPSED_LINES = 6;
const LIVE_LINES = 200;

interface CallProps {
  tool: ShownCall;
  status: RunStatus;
  /** What it has printed, until it has a result. */
  soFar: string | undefined;
  /** It was made in this session's computer, and not in a member's or a step's. */
  isOwn: boolean;
}

export function ToolCallView({ tool, status, soFar, isOwn }: CallProps): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const [outcome, mark] = outcomeOf(tool, status);
  const serviceCall = serviceCallOf(tool);
  const Icon = serviceCall ? Server : commandOf(tool) === undefined ? Wrench : SquareTerminal;
  const summary = serviceCall?.summary ?? textArgument(tool, TELLING) ?? "";
  const previewed = isOwn && outcome === "Done" && previewedBy(tool);
  // A denied call has no output. Its result is what the model was told.
  const output = outcome === "Denied" || tool.result === null ? undefined : withoutColours(tool.result);
  const note = tool.confirmation_note;
  // That a file was read or written says it all, and a chart or a to-do list is drawn.
  const isDrawn = "todos" in tool.tool_args || output?.startsWith("```chart");
  const isPlain = outcome === "Done" && ("file_path" in tool.tool_args || isDrawn || previewed);
  const start = isPlain ? "" : output?.slice(0, 600).trim().split("\n", 3).join("\n");
  const glimpse = soFar ? endOf(soFar, GLIMPSED_LINES) : start;
  return (
    <div className="tool" data-outcome={outcome}>
      <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
        <ChevronRight className="chevron" aria-hidden />
        <Icon aria-hidden />
        <strong>{serviceCall?.title ?? tool.tool_name}</strong>
        <code className="clip">{firstLine(summary).replace(/^\/workspace\//, "")}</code>
        <span className="outcome" title={outcome}>
          <span className={/Done|Running/.test(outcome) ? "unseen" : undefined}>{outcome}</span>
          {mark}
        </span>
      </button>
      {(outcome === "Denied" || note) && (
        <p className="answer">
          {outcome === "Denied" ? "A person denied this call, so it was not made." : "A person approved this call."}
          {note && ` Their note: ${note}`}
        </p>
      )}
      {!isOpen && glimpse && <pre className="glimpse">{glimpse}</pre>}
      {isOpen && <Arguments tool={tool} />}
      {isOpen && soFar && <LiveOutput label="The output so far" output={soFar} lines={LIVE_LINES} />}
      {isOpen && output !== undefined && <Code title={output ? "output" : "no output"} text={output} />}
      {previewed && (
        <Button kind="quiet" className="to-preview" icon={AppWindow} onClick={() => showPreview(previewed)}>
          Show the preview
        </Button>
      )}
    </div>
  );
}
