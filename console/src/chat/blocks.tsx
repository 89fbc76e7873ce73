import { Ban, Check, FoldVertical, Info } from "lucide-react";
import { Fragment, memo, type ReactNode, useMemo } from "react";
import type { RunSummary, Todo, ToolCall } from "../../../src/client/index.js";
import { ChartBlock, Markdown } from "../content/markdown.js";
import { plural } from "../ui/format.js";
import { Spinner } from "../ui/states.js";
import { isFinal, type RunStatus } from "../ui/status.js";
import { type Block, familyOf, type StoredRun } from "./block.js";
import { Failure } from "./failure.js";
import { Fold } from "./fold.js";
import { GroupView, statusOf } from "./group.js";
import { PastPlan, PlanNote } from "./plan.js";
import { PastQuestions } from "./questions.js";
import { Reasoning } from "./reasoning.js";
import { SteerView, wasRead } from "./steers.js";
import { TodoList } from "./todo-list.js";
import { ToolCallView } from "./tool-call.js";
import type { Told } from "./use-transcript.js";
import { WorkspaceProgress } from "./workspace-progress.js";

const Call = memo(ToolCallView);
const Text = memo(Markdown);
const Thought = memo(Reasoning);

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
  /** By the key of what holds them, if the events are at hand. */
  todos: Map<string, Todo[]> | undefined;
}

interface HeldProps {
  turn: WholeTurn;
  parent: string;
  status: RunStatus;
  /** Whose calls these are. */
  runId: string;
}

/** What the subagent that a call started has done. */
function Subagent({ isWorking, ...props }: HeldProps & { isWorking: boolean }): ReactNode {
  const { turn, parent } = props;
  const [own, todos] = [turn.blocks.get(parent), turn.todos?.get(parent)];
  if (!own && !todos) return null;
  const calls = own?.filter(({ kind }) => kind === "tool").length ?? 0;
  const summary = <>Subagent {calls > 0 && <small>{plural(calls, "call")}</small>}</>;
  return (
    <Fold className="subagent" summary={summary} open>
      <div className="blocks">
        <Held {...props} isSettled={!isWorking} />
        <TodoList todos={todos} isPinned={false} />
      </div>
    </Fold>
  );
}

/** The to-do list of the agent whose blocks go under `parent`. */
function Todos({ turn, parent, status, runId }: HeldProps): ReactNode {
  const todos = turn.todos ? turn.todos.get(parent) : turn.runs.get(runId)?.todos;
  return <TodoList todos={todos} isPinned={!isFinal(status)} />;
}

/** The blocks that the turn, one of its groups or a call holds. With `isSettled`, the last is not known to grow. */
function Held({ turn, parent, status, runId, isSettled }: HeldProps & { isSettled?: boolean }): ReactNode {
  const own = turn.blocks.get(parent) ?? [];
  const calls = new Map(turn.runs.get(runId)?.tools.map((tool) => [tool.tool_call_id, tool]));
  // What waits for an answer is shown under the turn, and not here too.
  const isAsked = turn.run.status === "PAUSED" && status === "PAUSED";
  const growing = status === "RUNNING" && !isSettled ? own.at(-1) : undefined;
  return own.map((block) => {
    switch (block.kind) {
      case "text":
      case "aside":
        return <Text key={block.key} text={block.text} streaming={block === growing} />;
      case "reasoning":
        return <Thought key={block.key} text={block.text} streaming={block === growing} />;
      case "compaction":
        return block.doneAt === undefined && block !== growing ? null : (
          <p className="note" key={block.key}>
            <FoldVertical aria-hidden />
            {block.doneAt === undefined
              ? "Summarising the conversation, to make room…"
              : "The conversation so far was summarised, to make room."}
          </p>
        );
      case "steer": {
        const run = turn.runs.get(runId) ?? turn.run;
        return (
          wasRead(run, block.steer) !== false && (
            <SteerView key={block.key} run={run} steer={block.steer} state="read" />
          )
        );
      }
      case "plan":
        if (block.answer || isFinal(status))
          return <PastPlan key={block.key} text={block.text} answer={block.answer} />;
        return isAsked ? null : <Text key={block.key} text={block.text} />;
      case "revision":
        return <PlanNote key={block.key} note={block.note} />;
      case "asked":
        return (
          (block.answer || isFinal(status)) && (
            <PastQuestions key={block.key} questions={block.questions} answer={block.answer} />
          )
        );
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
      case "progress":
        return status === "RUNNING" ? (
          <WorkspaceProgress key={block.key} text={block.text} fraction={block.fraction} />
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
        const stored = calls.get(block.tool.tool_call_id);
        const { confirmed, confirmation_note } = stored ?? {};
        if ((stored?.requires_confirmation || stored?.requires_user_input) && isAsked) return null;
        const isUntold = confirmed === false && block.tool.confirmed === null;
        const tool = isUntold ? { ...block.tool, confirmed, confirmation_note: confirmation_note ?? null } : block.tool;
        const chart = isFinal(status) && unsaidChart(tool, own);
        return (
          <Fragment key={block.key}>
            <Call tool={tool} status={status} soFar={block.text} isOwn={runId === turn.run.run_id} />
            <Subagent {...{ turn, status, runId }} parent={block.key} isWorking={tool.result === null} />
            {chart && <ChartBlock text={chart} />}
          </Fragment>
        );
      }
      default: {
        const record = block.child && turn.runs.get(block.child.run_id);
        const shown = statusOf(block, record, status);
        const held = { turn, parent: block.key, status: shown, runId: block.child?.run_id ?? runId };
        return (
          <GroupView key={block.key} turn={turn.run} group={block} status={shown} record={record}>
            <Held {...held} />
            {block.child && <Todos {...held} />}
          </GroupView>
        );
      }
    }
  });
}

export function Blocks({ run, told }: { run: RunSummary; told: Told }): ReactNode {
  const runs = useMemo(() => new Map(familyOf(run).map((each) => [each.run_id, each])), [run]);
  const todos = told.todos && new Map(told.todos.map(({ parent, todos }) => [parent, todos]));
  const turn = { blocks: Map.groupBy(told.blocks, ({ parent }) => parent), runs, run, todos };
  const held = { turn, parent: run.run_id, status: run.status, runId: run.run_id };
  return (
    <div className="blocks">
      <Held {...held} />
      <Todos {...held} />
    </div>
  );
}
