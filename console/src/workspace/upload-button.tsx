import { useMutation } from "@tanstack/react-query";
import { Upload } from "lucide-react";
import { type ReactNode, useState } from "react";
import { type Session, TurnholdError } from "../../../src/client/index.js";
import type { ComponentKey } from "../api/catalog.js";
import { client } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { readFactoryInput } from "../chat/factory-input.js";
import { adjust } from "../shell/place.js";
import { FileButton } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";

interface UploadButtonProps {
  session: Session;
  owner: ComponentKey;
  /** The latest checkpoint that this page knows of. */
  seen: string | undefined;
}

export function UploadButton({ session: { session_id, user_id }, owner, seen }: UploadButtonProps): ReactNode {
  const [refused, setRefused] = useState<File[]>([]);
  const agent = client.agent(owner.id);

  async function seenVersion(path: string): Promise<string | undefined> {
    if (!seen) return undefined;
    try {
      return (await client.files.content({ session_id, at: seen, path, limit: 4 })).version;
    } catch (error) {
      // For a link or a folder, the upload's own run says what is in the way.
      return error instanceof TurnholdError && error.code === "file_not_found" ? "absent" : undefined;
    }
  }

  const outcome = useMutation({
    async mutationFn({ file, run }: { file: File; run: Parameters<typeof agent.wait>[0] }) {
      if ((await agent.wait(run)).error_type === "file_conflict") setRefused((files) => [...files, file]);
    },
    onSettled: () => refresh(session_id),
  });
  const upload = useMutation({
    async mutationFn({ files, replace }: { files: File[]; replace?: boolean }) {
      const shared = { session_id, user_id, factory_input: readFactoryInput(owner) };
      for (const file of files) {
        const if_version = replace ? "any" : await seenVersion(file.name);
        outcome.mutate({ file, run: await agent.upload({ ...shared, path: file.name, content: file, if_version }) });
      }
    },
    onSuccess: () => adjust({ at: undefined }),
    onSettled: () => refresh(session_id),
  });

  const [asked] = refused;
  return (
    <>
      <FileButton
        icon={Upload}
        label="Upload files"
        disabled={upload.isPending}
        onFiles={(files) => upload.mutate({ files })}
      />
      {asked && (
        <Dialog
          key={asked.name}
          title={`Replace ${asked.name}?`}
          action={{
            title: "Replace",
            danger: true,
            run: async () => upload.mutate({ files: [asked], replace: true }),
          }}
          onClose={() => setRefused((files) => files.filter(({ name }) => name !== asked.name))}
        >
          <p>It changed in the workspace while your upload waited, so your copy has not been written.</p>
        </Dialog>
      )}
    </>
  );
}
