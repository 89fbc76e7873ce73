import { ChevronRight, Info } from "lucide-react";
import { Fragment, memo, type ReactNode } from "react";
import type { ToolCall } from "../../../src/client/index.js";
import { ChartBlock, Markdown } from "../content/markdown.js";
import { linkTo } from "../shell/place.js";
import { isFinal, type RunStatus, Status } from "../ui/status.js";
import { ToolCallView } from "./tool-call.js";
import type { Block } from "./transcript.js";

const Call = memo(ToolCallView);
const Text = memo(Markdown);

const bare = (text: string): string => text.replace(/\s+/g, "");

/** A model is asked to repeat a chart in its answer. If it did not, the chart is drawn where it was made. */
function unsaidChart({ result }: ToolCall, beside: Block[]): string | undefined {
  const chart = /^```chart\n([\s\S]*)\n```\s*$/.exec(result ?? "")?.[1];
  const isSaid = chart && beside.some((block) => block.kind === "text" && bare(block.text).includes(bare(chart)));
  return isSaid ? undefined : chart;
}

interface BlocksProps {
  /** All of the turn's, by the key of what holds them. */
  blocks: Map<string, Block[]>;
  parent: string;
  status: RunStatus;
  /** The run's own record of its calls, which has their approvals. */
  calls: ToolCall[];
}

export function Blocks({ blocks, parent, status, calls }: BlocksProps): ReactNode {
  const own = blocks.get(parent) ?? [];
  return own.map((block) => {
    switch (block.kind) {
      case "text":
        return <Text key={block.key} text={block.text} streaming={status === "RUNNING" && block === own.at(-1)} />;
      case "note":
        return (
          <p className="note" key={block.key}>
            <Info aria-hidden /> {block.text}
          </p>
        );
      case "tool": {
        const record = calls.find(({ tool_call_id }) => tool_call_id === block.tool.tool_call_id);
        if (record?.requires_confirmation && status === "PAUSED") return null;
        const tool = record?.confirmed === false ? { ...block.tool, confirmed: false } : block.tool;
        const chart = isFinal(status) && unsaidChart(tool, own);
        return (
          <Fragment key={block.key}>
            <Call tool={tool} status={status} />
            {chart && <ChartBlock text={chart} />}
          </Fragment>
        );
      }
      default: {
        // What was under way stops with its run.
        const shown = isFinal(block.status) || status === "RUNNING" ? block.status : status;
        return (
          <details className="group" key={block.key} open>
            <summary>
              <ChevronRight className="chevron" aria-hidden />
              <strong className="clip">{block.title}</strong>
              {block.label && <small>{block.label}</small>}
              <Status status={shown} bare />
              {block.sessionId && (
                <a className="push" href={linkTo({ page: "session", sessionId: block.sessionId })}>
                  Open its session
                </a>
              )}
            </summary>
            <div className="blocks">
              <Blocks blocks={blocks} parent={block.key} status={shown} calls={calls} />
            </div>
          </details>
        );
      }
    }
  });
}
