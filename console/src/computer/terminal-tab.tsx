import { Accessibility, CircleAlert, Info, Lock, SquareTerminal, X } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { type TerminalEnd, type TerminalNotice, TurnholdError } from "../../../src/client/index.js";
import { useOpenSession } from "../chat/open-session.js";
import { withRunNumbers } from "../chat/related-runs.js";
import { Button, IconButton } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { explain } from "../ui/errors.js";
import { Empty, Spinner } from "../ui/states.js";
import { keep, preference, recall, useStore } from "../ui/store.js";
import { ASK_FOR_EXEC, mayExec } from "./services.js";
import type { Screen } from "./terminal-screen.js";

const MAX_NOTICES = 20;

const screenReader = preference("terminal-screen-reader");

/** Where the browser's tab keeps the id of its terminal, to reattach after a reload. */
const idName = (sessionId: string): string => `terminal ${sessionId}`;

type Ending = TerminalEnd | { reason: "unloaded"; error: unknown };

function wordsFor(end: Ending): string {
  if ("error" in end) return explain(end.error);
  return end.reason === "exit" && end.exitCode !== 0
    ? `The shell has ended, with exit code ${end.exitCode}.`
    : "The shell has ended.";
}

/** The shell may still be there, for a caller who has signed in again or a page that has loaded. */
const mayLiveOn = (end: Ending): boolean =>
  end.reason === "detached" ||
  end.reason === "unloaded" ||
  ("error" in end && end.error instanceof TurnholdError && end.error.code === "unauthenticated");

/** Only the latest word of the computer still holds. That input was lost stays until it is dismissed. */
const withNotice = (all: TerminalNotice[], notice: TerminalNotice): TerminalNotice[] =>
  [...all.filter(({ kind, message }) => kind === "input_lost" && message !== notice.message), notice].slice(
    -MAX_NOTICES,
  );

interface ShellProps {
  sessionId: string;
  /** The user has just asked for it. */
  takesFocus: boolean;
  onAnother(): void;
}

function Shell({ sessionId, takesFocus, onAnother }: ShellProps): ReactNode {
  const { runs } = useOpenSession();
  const host = useRef<HTMLDivElement>(null);
  const [screen, setScreen] = useState<Screen>();
  const [state, setState] = useState<"connecting" | "open" | "reconnecting">("connecting");
  const [notices, setNotices] = useState<TerminalNotice[]>([]);
  const [end, setEnd] = useState<Ending>();
  const [isAsking, setAsking] = useState(false);
  const isForReader = useStore(screenReader) !== "";

  useEffect(() => {
    const leave = new AbortController();
    const { signal } = leave;
    async function run(): Promise<Ending> {
      const { openScreen } = await import("./terminal-screen.js");
      if (signal.aborted || !host.current) return { reason: "detached" };
      const terminalId = recall("sessionStorage", idName(sessionId)) || undefined;
      const onNotice = (notice: TerminalNotice): void => setNotices((all) => withNotice(all, notice));
      const opened = openScreen(host.current, sessionId, { terminalId, signal, onNotice, onState: setState });
      keep("sessionStorage", idName(sessionId), opened.terminal.id);
      setScreen(opened);
      if (takesFocus) opened.xterm.focus();
      return opened.terminal.ended;
    }
    void run()
      .catch((error: unknown): Ending => ({ reason: "unloaded", error }))
      .then((ending) => {
        if (signal.aborted) return;
        if (!mayLiveOn(ending)) keep("sessionStorage", idName(sessionId), "");
        setEnd(ending);
        setNotices((all) => all.filter(({ kind }) => kind !== "computer"));
      });
    return () => leave.abort();
  }, [sessionId, takesFocus]);

  useEffect(() => {
    if (screen) screen.xterm.options.screenReaderMode = isForReader;
  }, [screen, isForReader]);

  const status = {
    connecting: "Connecting to the computer…",
    reconnecting: "Reconnecting…",
    open: "What you change here is saved to the session.",
  }[state];
  return (
    <>
      <div className="strip">
        {!end && state !== "open" && <Spinner />}
        <small className="clip" role="status">
          {end ? "Ended" : status}
        </small>
        <IconButton
          className="push"
          icon={Accessibility}
          label="Screen reader mode"
          aria-pressed={isForReader}
          onClick={() => screenReader.set(isForReader ? "" : "yes")}
        />
        <Button kind="quiet" disabled={!screen || end !== undefined} onClick={() => setAsking(true)}>
          End the shell
        </Button>
      </div>
      <section className="screen" aria-label="Terminal. Shift Tab leaves it">
        <div ref={host} />
      </section>
      <div className="terminal-notices" role="log" aria-label="Notices">
        {notices.map((notice) => (
          <div className={`banner ${notice.kind === "computer" ? "plain" : ""}`} key={notice.message}>
            <Info aria-hidden />
            <p>{withRunNumbers(notice.message, runs)}</p>
            <IconButton icon={X} label="Dismiss" onClick={() => setNotices(notices.filter((it) => it !== notice))} />
          </div>
        ))}
      </div>
      {end && (
        <div className={`banner ended ${"error" in end ? "" : "plain"}`} role="alert">
          {"error" in end ? <CircleAlert aria-hidden /> : <Info aria-hidden />}
          <p>{withRunNumbers(wordsFor(end), runs)}</p>
          <Button onClick={onAnother}>Open another</Button>
        </div>
      )}
      {isAsking && (
        <Dialog
          title="End the shell?"
          action={{ title: "End it", danger: true, run: async () => screen?.terminal.kill() }}
          onClose={() => setAsking(false)}
        >
          <p>All that runs in it is stopped. The files that it has written stay.</p>
        </Dialog>
      )}
    </>
  );
}

export function TerminalTab({ sessionId }: { sessionId: string }): ReactNode {
  const [hadOne] = useState(() => recall("sessionStorage", idName(sessionId)) !== "");
  const [opened, setOpened] = useState(0);
  const open = (): void => setOpened(opened + 1);
  if (!mayExec(sessionId)) {
    return (
      <Empty icon={Lock} title="You do not have permission to open a terminal">
        {ASK_FOR_EXEC}
      </Empty>
    );
  }
  if (hadOne || opened > 0)
    return <Shell key={opened} sessionId={sessionId} takesFocus={opened > 0} onAnother={open} />;
  return (
    <Empty
      icon={SquareTerminal}
      title="A shell in the agent's computer"
      action={<Button onClick={open}>Open a terminal</Button>}
    >
      It starts in the workspace. What you change is saved to the session, and the agent is told at its next turn.
    </Empty>
  );
}
