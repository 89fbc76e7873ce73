import { FolderUp, Upload } from "lucide-react";
import { type ReactNode, useRef } from "react";
import type { Session } from "../../../src/client/index.js";
import { type ComponentKey, useComponent } from "../api/catalog.js";
import { FileButton, IconButton } from "../ui/buttons.js";
import { notify } from "../ui/toasts.js";
import { startUpload, useUploading } from "./uploads.js";

export function UploadButtons({ session, owner }: { session: Session; owner: ComponentKey }): ReactNode {
  const folderPicker = useRef<HTMLInputElement>(null);
  const limits = useComponent(owner)?.limits;
  // One at a time, so that they reach the queue in the order of their picks.
  const busy = useUploading(session.session_id);
  const upload = (files: File[]): void => startUpload({ session, agentId: owner.id, limits }, files);
  return (
    <>
      <FileButton
        icon={Upload}
        label="Upload files"
        busy={busy}
        onFiles={(files) => files.length > 0 && upload(files)}
      />
      <IconButton
        icon={FolderUp}
        label="Upload a folder"
        disabled={busy}
        onClick={() => folderPicker.current?.click()}
      />
      <input
        ref={folderPicker}
        type="file"
        hidden
        {...{ webkitdirectory: "" }}
        onChange={({ target }) => {
          if (target.files?.length) upload([...target.files]);
          else notify("That folder has no files in it.");
          target.value = "";
        }}
      />
    </>
  );
}
