import { SearchX } from "lucide-react";
import type { ReactNode } from "react";
import type { SessionDetail } from "../../../src/client/index.js";
import { nameOf, ownerOf } from "../api/catalog.js";
import { PageBar } from "../shell/page-bar.js";
import { go } from "../shell/place.js";
import { Button } from "../ui/buttons.js";
import { Empty } from "../ui/states.js";
import { appendToDraft, type Draft, dropDraft, hasMessage, useDraft } from "./draft.js";
import { dropHeld, useHeld } from "./held.js";

/** A session that is not there, with whatever the user had written to it. `session` is how it was last seen. */
export function Gone({ sessionId, session }: { sessionId: string; session: SessionDetail | undefined }): ReactNode {
  const unsent = [...useHeld(sessionId), useDraft(sessionId)].filter(hasMessage);
  const owner = session && ownerOf(session);
  function discard(): void {
    for (const { key } of unsent) void dropHeld(sessionId, key);
    void dropDraft(sessionId);
  }
  function startAnew(): void {
    const inputs: Draft["inputs"] = {};
    if (owner && session.factory_input) inputs[nameOf(owner)] = JSON.stringify(session.factory_input);
    for (const draft of unsent)
      void appendToDraft(undefined, { ...draft, inputs: Object.assign(inputs, draft.inputs) });
    discard();
    go({ page: "home", with: owner && nameOf(owner) });
  }
  const offer = (
    <div className="unsent">
      {unsent.map(({ key, text, files }) => (
        <blockquote key={key}>
          {text}
          {files.length > 0 && <small>{files.map(({ file }) => file.name).join(", ")}</small>}
        </blockquote>
      ))}
      <div className="row">
        <Button kind="primary" onClick={startAnew}>
          Start a new session with it
        </Button>
        <Button target={sessionId} onClick={discard}>
          Discard it
        </Button>
      </div>
    </div>
  );
  return (
    <div className="column">
      <PageBar title="Session" />
      <Empty icon={SearchX} title="There is no such session" role="alert" action={unsent.length > 0 && offer}>
        It may have been deleted, or be another user's.{unsent.length > 0 && " Your message was not sent, and is kept."}
      </Empty>
    </div>
  );
}
