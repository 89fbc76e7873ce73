import type { ReactNode } from "react";
import type { Run, Service } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { useOpenSession } from "../chat/open-session.js";
import { adjust } from "../shell/place.js";
import { Dialog } from "../ui/dialog.js";
import { notify, report } from "../ui/toasts.js";
import { changeService } from "./services.js";

/** Behind a turn a change may wait for long, so then nothing on the page waits with it. */
export function useServiceChange(): (change: Promise<Run>) => Promise<void> {
  const { session, isBusy } = useOpenSession();
  return async (change) => {
    const done = changeService(session.session_id, change);
    if (!isBusy) return done;
    notify("This is queued, and happens when what is under way has ended.");
    done.catch(report);
  };
}

export function AddServiceDialog({ taken, onClose }: { taken: Service[]; onClose(): void }): ReactNode {
  const { session_id: sessionId } = useOpenSession().session;
  const change = useServiceChange();
  async function run(form: FormData): Promise<void> {
    const [name, command] = [String(form.get("name")), String(form.get("command"))];
    const port = Number(form.get("port")) || undefined;
    if (taken.some((service) => service.name === name))
      throw new Error(`There is a service named “${name}” already. Choose another name, or remove that one first.`);
    await change(client.services.set(sessionId, name, { command, port }));
    if (port) adjust({ service: name });
  }
  return (
    <Dialog title="Add a service" action={{ title: "Start", busyTitle: "Starting…", run }} onClose={onClose}>
      <p>The command runs in the workspace, from turn to turn, and is started again if it ends.</p>
      <label className="field">
        Name
        <input
          name="name"
          required
          defaultValue={taken.length === 0 ? "web" : ""}
          pattern="[a-z][a-z0-9_\-]{0,31}"
          title="A small letter, and up to 31 more small letters, digits, _ and -"
          autoCapitalize="off"
        />
      </label>
      <label className="field">
        Command
        <input name="command" required placeholder="npm run dev" spellCheck={false} autoCapitalize="off" />
      </label>
      <label className="field">
        Port, if it has a page to preview
        <input name="port" type="number" min={1} max={65_535} placeholder="5173" />
      </label>
    </Dialog>
  );
}

export function RemoveServiceDialog({ name, onClose }: { name: string; onClose(): void }): ReactNode {
  const { session_id: sessionId } = useOpenSession().session;
  const change = useServiceChange();
  const run = (): Promise<void> => change(client.services.remove(sessionId, name));
  return (
    <Dialog title={`Remove ${name}?`} action={{ title: "Remove", danger: true, run }} onClose={onClose}>
      <p>It is stopped, and is not started again. Its files stay.</p>
    </Dialog>
  );
}
