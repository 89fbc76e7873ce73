import { type ReactNode, useEffect, useRef, useState } from "react";
import type { Service } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { LiveOutput } from "../content/live-output.js";
import { explain } from "../ui/errors.js";
import { usePageVisible } from "../ui/hooks.js";

const LINES = 1000;
const MAX_CHARACTERS = 200_000;
const BATCH_MS = 100;
const RETRY_MS = 2000;

/** Each answer begins with all that the computer holds, so it takes the place of the last. */
async function follow(
  sessionId: string,
  name: string,
  signal: AbortSignal,
  show: (text: string) => void,
): Promise<void> {
  let text = "";
  let isDue = false;
  for await (const piece of client.services.log(sessionId, name, { follow: true, signal })) {
    text = (text + piece).slice(-MAX_CHARACTERS);
    if (isDue) continue;
    isDue = true;
    setTimeout(() => {
      isDue = false;
      show(text);
    }, BATCH_MS);
  }
}

export function ServiceLog({ sessionId, service }: { sessionId: string; service: Service }): ReactNode {
  const { name } = service;
  const [text, setText] = useState("");
  const [problem, setProblem] = useState<string>();
  const [round, setRound] = useState(0);
  const isVisible = usePageVisible();
  const isAsleep = service.state === "asleep";
  const hasAsked = useRef(false);
  // biome-ignore lint/correctness/useExhaustiveDependencies: `round` is there to start it again
  useEffect(() => {
    // Asking wakes a frozen computer, so a log that was left open must not ask again each time that it sleeps.
    if (!isVisible || (isAsleep && hasAsked.current)) return;
    hasAsked.current = true;
    const leave = new AbortController();
    const show = (all: string): void => {
      setText(all);
      setProblem(undefined);
    };
    void follow(sessionId, name, leave.signal, show)
      .catch((error) => leave.signal.aborted || setProblem(explain(error)))
      .then(() => isAsleep || setTimeout(() => leave.signal.aborted || setRound((last) => last + 1), RETRY_MS));
    return () => leave.abort();
  }, [sessionId, name, isVisible, isAsleep, round]);
  return (
    <>
      {text && <LiveOutput label={`What ${name} has written`} output={text} lines={LINES} />}
      {(!text || (problem && !isAsleep)) && (
        <small role="status">
          {isAsleep ? "Its log is shown once the computer is awake." : (problem ?? "It has written nothing yet.")}
        </small>
      )}
    </>
  );
}
