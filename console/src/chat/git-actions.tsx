import { CloudUpload, RefreshCw } from "lucide-react";
import { type ReactNode, useState } from "react";
import { TurnholdError } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { refresh } from "../api/sessions.js";
import { IconButton } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { useOpenSession } from "./open-session.js";

interface GitDialogProps {
  repository: string;
  onClose(): void;
}

const NAME = { autoCapitalize: "none", spellCheck: false, pattern: "\\s*\\S+\\s*", title: "A name has no spaces." };

const typed = (form: FormData, name: string): string | undefined => String(form.get(name)).trim() || undefined;

function Waits(): ReactNode {
  return useOpenSession().isBusy && <small>It waits for what is under way, and includes that work.</small>;
}

function PushDialog({ repository, onClose }: GitDialogProps): ReactNode {
  const { session, runs } = useOpenSession();
  async function push(form: FormData, idempotencyKey: string): Promise<void> {
    const fields = { branch: typed(form, "branch") ?? "", message: typed(form, "message") };
    await client.sessions.push(session.session_id, fields, { idempotencyKey }).catch((error: unknown) => {
      if (!(error instanceof TurnholdError && error.message.includes("allowPush"))) throw error;
      throw new Error(
        `This server does not allow a push to “${fields.branch}”. Choose another branch, or ask whoever runs the server.`,
      );
    });
    await refresh(session.session_id);
  }
  return (
    <Dialog title="Push a branch" action={{ title: "Push", busyTitle: "Pushing…", run: push }} onClose={onClose}>
      <p>
        What is uncommitted is committed, and the session's commits go to <code>{repository}</code>. Commits that others
        have pushed to the branch are never overwritten.
      </p>
      <label className="field">
        Branch
        <input name="branch" defaultValue={runs.findLast((run) => run.push)?.push?.branch} required {...NAME} />
      </label>
      <label className="field">
        Commit message
        <input name="message" placeholder="Optional" />
      </label>
      <Waits />
    </Dialog>
  );
}

function SyncDialog({ repository, onClose }: GitDialogProps): ReactNode {
  const { session } = useOpenSession();
  async function sync(form: FormData, idempotencyKey: string): Promise<void> {
    const fields = { ref: typed(form, "ref"), keep_conflicts: form.has("keep") };
    await client.sessions.sync(session.session_id, fields, { idempotencyKey });
    await refresh(session.session_id);
  }
  return (
    <Dialog title="Sync with upstream" action={{ title: "Sync", busyTitle: "Syncing…", run: sync }} onClose={onClose}>
      <p>
        New commits of <code>{repository}</code> are brought in. The session's changes stay its own.
      </p>
      <label className="field">
        Branch, tag or commit
        <input name="ref" placeholder="The one that it started from" {...NAME} />
      </label>
      <label className="choice">
        <input type="checkbox" name="keep" />
        Keep conflicts in the files, for the next turn to resolve
      </label>
      <Waits />
    </Dialog>
  );
}

/** For a session that has its files from a repository's URL. */
export function GitActions({ repository }: { repository: string }): ReactNode {
  const [asked, ask] = useState<"push" | "sync">();
  const onClose = (): void => ask(undefined);
  return (
    <>
      <IconButton icon={RefreshCw} label="Sync with upstream" onClick={() => ask("sync")} />
      <IconButton icon={CloudUpload} label="Push a branch" onClick={() => ask("push")} />
      {asked === "push" && <PushDialog {...{ repository, onClose }} />}
      {asked === "sync" && <SyncDialog {...{ repository, onClose }} />}
    </>
  );
}
