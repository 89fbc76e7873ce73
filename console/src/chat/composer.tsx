import { Paperclip, X } from "lucide-react";
import { type ReactNode, useEffect, useLayoutEffect, useRef } from "react";
import type { RunRef, RunSummary } from "../../../src/client/index.js";
import { nameOf, useComponent } from "../api/catalog.js";
import { FileButton, IconButton } from "../ui/buttons.js";
import { bytes, plural } from "../ui/format.js";
import { useShortcut } from "../ui/hooks.js";
import { UploadStatus } from "../workspace/upload-status.js";
import { useUploading } from "../workspace/uploads.js";
import { ChoicePickers } from "./choice-pickers.js";
import { type Chosen, chosenFor, differsFrom } from "./choices.js";
import { changeDraft, changeSent, type Draft, dropDraft, dropSent, hasMessage, useDraft } from "./draft.js";
import { draftProblem } from "./draft-checks.js";
import { FactoryInput } from "./factory-input.js";
import { hold, isSendingHeld } from "./held.js";
import { HeldMessages } from "./held-messages.js";
import { SendButtons, type Way } from "./send-buttons.js";
import { SendStatus } from "./send-status.js";
import { type Address, progressOf, send, setProgress, useProgress } from "./sending.js";
import { SourcePicker } from "./source-picker.js";
import { StopButton } from "./stop-button.js";
import { useAttaching } from "./use-attaching.js";
import { type Given, givenIn, useDroppedFiles } from "./use-dropped-files.js";
import { useTerms } from "./use-terms.js";

interface ComposerProps {
  address: Address;
  name: string;
  /** The session's factory input, if it has one. */
  sessionInput?: object | undefined;
  /** Present while the workspace can still be given a start: what it is called to give none. */
  noSourceTitle?: string | undefined;
  /** The turn that is under way, if one is. */
  head?: RunSummary | undefined;
  /** What the session's latest turn was sent with. */
  lastChosen?: Chosen | undefined;
  /** Drawn above all else. */
  children?: ReactNode;
  onSent(run: RunRef): void;
  /** Drawn above the field, with a way to fill it in. */
  suggest?: ((fill: (text: string) => void, isSandboxed: boolean) => ReactNode) | undefined;
}

function invitationTo(way: Way, name: string, head: RunSummary | undefined): string {
  if (way !== "steer") return way === "queue" ? "Queue another message" : `Message ${name}`;
  return head?.status === "PAUSED" ? "Answer above. This is read after that" : `Steer ${name} as it works`;
}

const REFUSALS_SHOWN = 3;

function Refusals({ all, onDismiss }: { all: string[]; onDismiss(): void }): ReactNode {
  if (all.length === 0) return null;
  return (
    <div className="failure refusals" role="alert">
      <div>
        {all.slice(0, REFUSALS_SHOWN).map((problem) => (
          <p key={problem}>{problem}</p>
        ))}
        {all.length > REFUSALS_SHOWN && <p>Left out as well: {plural(all.length - REFUSALS_SHOWN, "more file")}.</p>}
      </div>
      <IconButton icon={X} label="Dismiss" onClick={onDismiss} />
    </div>
  );
}

export function Composer(props: ComposerProps): ReactNode {
  const { address, name, sessionInput, noSourceTitle, head, lastChosen, children, onSent, suggest } = props;
  const { owner, sessionId } = address;
  const field = useRef<HTMLTextAreaElement>(null);
  const kept = useDraft(sessionId);
  const { key, text, files, inputs } = kept;
  const component = useComponent(owner);
  const typedInput = inputs[nameOf(owner)];
  const currentInput = sessionInput && JSON.stringify(sessionInput);
  const terms = useTerms(address, typedInput ?? currentInput ?? "");
  const taker = { name, limits: terms.limits };
  const attaching = useAttaching(sessionId, taker);
  const isSending = useProgress(key)?.step === "sending";
  const isUploading = useUploading(sessionId ?? "");

  // Limits that are not known yet must not drop a source from a message that has one.
  const unknownKinds = kept.source ? [kept.source.kind] : [];
  const offered = noSourceTitle === undefined ? [] : (taker.limits?.workspace_sources ?? unknownKinds);
  // What may have arrived is sent again as it was, although the session has begun by then.
  const source = kept.source && (kept.unconfirmed || offered.includes(kept.source.kind)) ? kept.source : undefined;
  const choices = (kept.unconfirmed && kept.choices) || chosenFor(kept.choices, lastChosen, terms.choices);
  const draft = { ...kept, source, choices, archive: source?.kind === "archive" ? kept.archive : undefined };

  const isSteerable = head?.kind === "turn" && terms.steerable && !isUploading;
  const needsOwnTurn =
    source !== undefined || typedInput !== undefined || differsFrom(choices, head?.choices, terms.choices);
  const steerable = isSteerable && !needsOwnTurn ? head.run_id : undefined;
  // Sent another way, what may have arrived could be read twice.
  const steers = kept.unconfirmed ? kept.steers : steerable;
  const mayQueueInstead = steers !== undefined && (!kept.unconfirmed || isSending);

  function edit(change: Partial<Draft>): void {
    if (isSending) return;
    setProgress(key, undefined);
    void changeDraft(sessionId, change);
  }

  function attach(given: Given): void {
    if (isSending) return;
    setProgress(key, undefined);
    attaching.attach(given);
    field.current?.focus();
  }

  async function submit(isQueueWanted = false): Promise<void> {
    if (!hasMessage(draft) || attaching.isReading || progressOf(key)?.step === "sending") return;
    attaching.dismiss();
    const problem = draftProblem(draft, typedInput, taker);
    if (problem) return setProgress(key, { step: "failed", problem: `Not sent. ${problem}` });
    const outgoing = { ...draft, steers: isQueueWanted && mayQueueInstead ? undefined : steers };
    if (sessionId !== undefined && (isUploading || isSendingHeld(sessionId))) {
      hold({ ...address, sessionId }, { ...draft, steers: kept.unconfirmed && steers });
      return dropDraft(sessionId);
    }
    const run = await send(outgoing, address, (change) => changeSent(sessionId, draft, change));
    if (!run) return;
    void dropSent(sessionId, draft);
    // The user may have gone to another page in the meantime.
    if (field.current) onSent(run);
  }

  const isDropping = useDroppedFiles(attach);
  useShortcut("/", () => field.current?.focus());
  useEffect(() => {
    // On a touch screen it would bring up the keyboard.
    if (matchMedia("(pointer: fine)").matches) field.current?.focus();
  }, []);
  // biome-ignore lint/correctness/useExhaustiveDependencies: the field's height follows its text
  useLayoutEffect(() => {
    if (!field.current) return;
    field.current.style.height = "auto";
    field.current.style.height = `${field.current.scrollHeight}px`;
  }, [text]);

  const takesFiles = taker.limits?.max_attachments !== 0;
  const isQueued = head !== undefined || isUploading;
  const way = steers ? "steer" : isQueued ? "queue" : "send";
  const invitation = isUploading ? "Queue a message behind the upload" : invitationTo(way, name, head);
  return (
    <div className="composer">
      {children}
      {sessionId !== undefined && (
        <>
          <UploadStatus sessionId={sessionId} />
          <HeldMessages address={{ ...address, sessionId }} />
        </>
      )}
      {text === "" &&
        suggest?.((prompt) => {
          edit({ text: prompt });
          field.current?.focus();
        }, component?.sandboxed === true)}
      {(component?.isFactory || sessionInput) && (
        <FactoryInput
          schema={component?.inputSchema}
          current={currentInput}
          typed={typedInput}
          readOnly={isSending}
          onChange={(typed) => {
            const { [nameOf(owner)]: _, ...others } = inputs;
            edit({ inputs: typed === undefined ? others : { ...others, [nameOf(owner)]: typed } });
          }}
        />
      )}
      {noSourceTitle !== undefined && offered.length > 0 && (
        <SourcePicker
          kinds={offered}
          draft={draft}
          noneTitle={noSourceTitle}
          disabled={isSending}
          onChange={edit}
          onArchive={(file) => {
            setProgress(key, undefined);
            attaching.chooseArchive(file);
          }}
        />
      )}
      <Refusals all={attaching.refusals} onDismiss={attaching.dismiss} />
      <SendStatus draft={draft} />
      <div className="box" data-dropping={(isDropping && takesFiles) || undefined}>
        {files.length > 0 && (
          <div className="chips">
            {files.map(({ id, file }) => (
              <span className="chip" key={id}>
                <span className="clip">{file.name}</span> <small>{bytes(file.size)}</small>
                <IconButton
                  icon={X}
                  label={`Remove ${file.name}`}
                  target={id}
                  disabled={isSending}
                  onClick={() => {
                    edit({ files: files.filter((each) => each.id !== id) });
                    field.current?.focus();
                  }}
                />
              </span>
            ))}
          </div>
        )}
        <textarea
          ref={field}
          rows={1}
          aria-label="Message"
          placeholder={isDropping && takesFiles ? "Drop files to attach them" : invitation}
          value={text}
          readOnly={isSending}
          onChange={({ target }) => edit({ text: target.value })}
          onPaste={(event) => {
            const { files: pasted, types } = event.clipboardData;
            // Office programs put a picture of the text beside the text.
            if (pasted.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
            event.preventDefault();
            attach(givenIn(event.clipboardData));
          }}
          onKeyDown={(event) => {
            if (event.key === "Escape") event.currentTarget.blur();
            if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
            event.preventDefault();
            void submit(event.altKey);
          }}
        />
        <footer>
          {takesFiles && (
            <FileButton
              icon={Paperclip}
              label="Attach files"
              disabled={isSending}
              busy={attaching.isReading}
              onFiles={(picked) => attach({ files: picked, folders: [] })}
            />
          )}
          <span className="push" />
          {head && <StopButton owner={owner} run={head} />}
          <SendButtons
            {...{ way, isSending }}
            isBlank={!hasMessage(draft) || attaching.isReading}
            onSend={() => void submit()}
            onQueue={mayQueueInstead ? () => void submit(true) : undefined}
          />
        </footer>
      </div>
      <ChoicePickers
        offered={terms.choices}
        chosen={choices}
        disabled={isSending}
        note={
          isSteerable && needsOwnTurn && !steers
            ? "The turn under way cannot take this up, so it is queued."
            : undefined
        }
        onChange={(choices) => edit({ choices })}
      />
    </div>
  );
}
