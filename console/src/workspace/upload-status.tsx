import { CircleAlert, X } from "lucide-react";
import type { ReactNode } from "react";
import { IconButton } from "../ui/buttons.js";
import { bytes } from "../ui/format.js";
import { ReplaceQuestion, UnpackQuestion } from "./upload-questions.js";
import { type Upload, type UploadState, useUploads } from "./uploads.js";

function Progress({ upload: { id, title, cancel }, state }: { upload: Upload; state: UploadState }): ReactNode {
  if (state.step === "queued") return null;
  if (state.step === "failed") {
    return (
      <div className="upload problem" role="alert">
        <CircleAlert aria-hidden />
        <p>{state.problem}</p>
        <IconButton icon={X} label="Dismiss" onClick={cancel} />
      </div>
    );
  }
  const sending = state.step === "sending" ? state : undefined;
  return (
    <div className="upload">
      <span className="clip" role="status">
        {sending ? "Uploading" : "Checking"} {title}
      </span>
      <progress aria-label="Upload" value={sending?.share} />
      {sending && (
        <small>
          {bytes(sending.share * sending.totalBytes)} of {bytes(sending.totalBytes)}
        </small>
      )}
      <IconButton icon={X} label="Cancel the upload" target={id} onClick={cancel} />
    </div>
  );
}

export function UploadProgress({ sessionId }: { sessionId: string }): ReactNode {
  return (
    <div className="uploads">
      {useUploads(sessionId).map((each) => (
        <Progress key={each.upload.id} {...each} />
      ))}
    </div>
  );
}

/** A session's uploads, and what one of them has to ask. A page has it once. */
export function UploadStatus({ sessionId }: { sessionId: string }): ReactNode {
  const { upload, state } = useUploads(sessionId).find((each) => "answer" in each.state) ?? {};
  return (
    <>
      <UploadProgress sessionId={sessionId} />
      {upload && state?.step === "unpack" && <UnpackQuestion key={upload.id} {...state} onCancel={upload.cancel} />}
      {upload && state?.step === "replace" && <ReplaceQuestion key={upload.id} {...state} onCancel={upload.cancel} />}
    </>
  );
}
