import { Pencil, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { SessionDetail } from "../../../src/client/index.js";
import { may } from "../api/caller.js";
import { client, queries } from "../api/client.js";
import { go } from "../shell/place.js";
import { titleOf } from "../shell/session-list.js";
import { IconButton } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { GitActions } from "./git-actions.js";
import { useOpenSession } from "./open-session.js";

export function SessionActions({ session }: { session: SessionDetail }): ReactNode {
  const [asked, ask] = useState<"rename" | "delete">();
  const { session_id: id, repository, session_data: hasFiles } = session;
  const mayReach = useOpenSession().maySend && may("sessions:write", id);
  // A member's or a step's session goes only with the one that it works for.
  const mayDelete = may("sessions:delete", id) && session.parent_session_id === undefined;
  const onClose = (): void => ask(undefined);

  async function rename(form: FormData): Promise<void> {
    queries.setQueryData(
      ["session", id],
      await client.sessions.update(id, { session_name: String(form.get("name")).trim() }),
    );
    await queries.invalidateQueries({ queryKey: ["sessions"] });
  }

  async function remove(): Promise<void> {
    await client.sessions.delete(id);
    go({ page: "home" });
    queries.removeQueries({ predicate: ({ queryKey }) => queryKey[1] === id });
    await queries.invalidateQueries({ queryKey: ["sessions"] });
  }

  return (
    <>
      <span className="push" />
      {repository && hasFiles && mayReach && <GitActions repository={repository} />}
      {may("sessions:write", id) && <IconButton icon={Pencil} label="Rename" onClick={() => ask("rename")} />}
      {mayDelete && <IconButton icon={Trash2} label="Delete" onClick={() => ask("delete")} />}
      {asked === "rename" && (
        <Dialog
          title="Rename the session"
          action={{ title: "Rename", busyTitle: "Renaming…", run: rename }}
          onClose={onClose}
        >
          <label className="field">
            Name
            <input
              name="name"
              defaultValue={titleOf(session)}
              required
              pattern=".*\S.*"
              title="A name needs more than spaces."
              onFocus={({ target }) => target.select()}
            />
          </label>
          <small>
            Its id stays <code>{id}</code>.
          </small>
        </Dialog>
      )}
      {asked === "delete" && (
        <Dialog
          title="Delete the session?"
          action={{ title: "Delete", busyTitle: "Deleting…", danger: true, run: remove }}
          onClose={onClose}
        >
          <p>
            “{titleOf(session).slice(0, 100)}”{session.user_id && ` by ${session.user_id}`} and its turns, files and
            checkpoints are deleted for good, and a running turn is stopped.
          </p>
        </Dialog>
      )}
    </>
  );
}
