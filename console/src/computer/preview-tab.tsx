import { AppWindow, Lock } from "lucide-react";
import { type ReactNode, useState } from "react";
import { may } from "../api/caller.js";
import { useOpenSession } from "../chat/open-session.js";
import { place } from "../shell/place.js";
import { Button } from "../ui/buttons.js";
import { Empty, Unready } from "../ui/states.js";
import { useStore } from "../ui/store.js";
import { PreviewFrame } from "./preview-frame.js";
import { AddServiceDialog } from "./service-dialogs.js";
import { ServiceList } from "./service-list.js";
import { mayExec, useServices } from "./services.js";

export function PreviewTab({ isShown }: { isShown: boolean }): ReactNode {
  const { session, runs } = useOpenSession();
  const { session_id: sessionId } = session;
  const services = useServices(sessionId, runs, isShown);
  const { service: asked } = useStore(place);
  const [isAdding, setAdding] = useState(false);
  if (!services.data) return <Unready query={services} />;
  const choices = services.data.filter(({ port }) => port !== undefined);
  const service = choices.find(({ name }) => name === asked) ?? choices[0];
  const add = (): void => setAdding(true);

  function page(): ReactNode {
    if (!service) {
      const action = mayExec(sessionId) && <Button onClick={add}>Add a service</Button>;
      return (
        <Empty icon={AppWindow} title="Nothing to preview yet" action={action}>
          Ask the agent to start your app as a service with a port. Its page appears here, and stays live between turns.
        </Empty>
      );
    }
    if (may("sessions:write", sessionId))
      return <PreviewFrame key={service.name} {...{ sessionId, service, choices, runs, isShown }} />;
    return (
      <Empty icon={Lock} title="You do not have permission to open a preview">
        Ask whoever runs this server for the scope sessions:write.
      </Empty>
    );
  }

  return (
    <>
      {page()}
      {services.data.length > 0 && <ServiceList services={services.data} onAdd={add} {...{ sessionId, isShown }} />}
      {isAdding && <AddServiceDialog taken={services.data} onClose={() => setAdding(false)} />}
    </>
  );
}
