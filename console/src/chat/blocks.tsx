import { Ban, Check, Info } from "lucide-react";
import { Fragment, memo, type ReactNode, useMemo } from "react";
import type { RunSummary, ToolCall } from "../../../src/client/index.js";
import { ChartBlock, Markdown } from "../content/markdown.js";
import { Spinner } from "../ui/states.js";
import { isFinal, type RunStatus } from "../ui/status.js";
import { type Block, familyOf, type StoredRun } from "./block.js";
import { Failure } from "./failure.js";
import { GroupView, statusOf } from "./group.js";
import { ToolCallView } from "./tool-call.js";

const Call = memo(ToolCallView);
const Text = memo(Markdown);

const bare = (text: string): string => text.replace(/\s+/g, "");

/** A model is asked to repeat a chart in its answer. If it did not, the chart is drawn where it was made. */
function unsaidChart({ result }: ToolCall, beside: Block[]): string | undefined {
  const chart = /^```chart\n([\s\S]*)\n```\s*$/.exec(result ?? "")?.[1];
  const isSaid = chart && beside.some((block) => block.kind === "text" && bare(block.text).includes(bare(chart)));
  return isSaid ? undefined : chart;
}

interface WholeTurn {
  run: RunSummary;
  /** By the key of what holds them. */
  blocks: Map<string, Block[]>;
  /** The turn's stored run and all that work for it, by id. They know what no event told, such as how a child ended. */
  runs: Map<string, StoredRun>;
}

interface HeldProps {
  turn: WholeTurn;
  parent: string;
  status: RunStatus;
  /** Whose calls these are. */
  runId: string;
}

/** The blocks that the turn, or one of its groups, holds. */
function Held({ turn, parent, status, runId }: HeldProps): ReactNode {
  const own = turn.blocks.get(parent) ?? [];
  const calls = new Map(turn.runs.get(runId)?.tools.map((tool) => [tool.tool_call_id, tool]));
  // What waits for an answer is shown under the turn, and not here too.
  const isAsked = turn.run.status === "PAUSED" && status === "PAUSED";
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
      case "delay":
        return status === "RUNNING" ? (
          <p className="note delay" role="status" key={block.key}>
            <Spinner /> {block.text}
          </p>
        ) : null;
      case "failure":
        return <Failure key={block.key} code={block.code} message={block.text} advice="none" />;
      case "question":
        return isAsked ? null : (
          <p className="question" key={block.key}>
            {block.text}
          </p>
        );
      case "answer":
        return (
          <p className="note answer" key={block.key}>
            {block.confirmed ? <Check aria-hidden /> : <Ban aria-hidden />}
            {block.confirmed ? "Approved" : "Denied"}
            {block.note && `: ${block.note}`}
          </p>
        );
      case "tool": {
        const { requires_confirmation: waits, confirmed, confirmation_note } = calls.get(block.tool.tool_call_id) ?? {};
        if (waits && isAsked) return null;
        const isUntold = confirmed === false && block.tool.confirmed === null;
        const tool = isUntold ? { ...block.tool, confirmed, confirmation_note: confirmation_note ?? null } : block.tool;
        const chart = isFinal(status) && unsaidChart(tool, own);
        return (
          <Fragment key={block.key}>
            <Call tool={tool} status={status} />
            {chart && <ChartBlock text={chart} />}
          </Fragment>
        );
      }
      default: {
        const record = block.child && turn.runs.get(block.child.run_id);
        const shown = statusOf(block, record, status);
        return (
          <GroupView key={block.key} turn={turn.run} group={block} status={shown} record={record}>
            <Held turn={turn} parent={block.key} status={shown} runId={block.child?.run_id ?? runId} />
          </GroupView>
        );
      }
    }
  });
}

export function Blocks({ run, blocks }: { run: RunSummary; blocks: Block[] }): ReactNode {
  const runs = useMemo(() => new Map(familyOf(run).map((each) => [each.run_id, each])), [run]);
  const turn = { blocks: Map.groupBy(blocks, ({ parent }) => parent), runs, run };
  return (
    <div className="blocks">
      <Held turn={turn} parent={run.run_id} status={run.status} runId={run.run_id} />
    </div>
  );
}
