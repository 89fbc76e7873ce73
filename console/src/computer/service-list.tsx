import { Plus, RotateCcw, ScrollText, Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Service } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { Fold } from "../chat/fold.js";
import { Button, IconButton } from "../ui/buttons.js";
import { plural } from "../ui/format.js";
import { RemoveServiceDialog, useServiceChange } from "./service-dialogs.js";
import { ServiceLog } from "./service-log.js";
import { ASK_FOR_EXEC, mayExec } from "./services.js";

const STATES: Record<Service["state"], [tone: string, meaning: string]> = {
  starting: ["amber", "Its port is not open yet"],
  running: ["green", "It is running"],
  restarting: ["red", "It has ended, and will be started again"],
  asleep: ["", "The computer is asleep. A preview, a terminal or a turn wakes it"],
  unknown: ["", "The computer has not answered in time"],
};

function StateTag({ service: { name, state }, isNamed }: { service: Service; isNamed?: boolean }): ReactNode {
  const [tone, meaning] = STATES[state];
  return (
    <span className={`tag ${tone}`} title={meaning}>
      {isNamed ? `${name} ${state}` : state}
    </span>
  );
}

interface RowProps {
  sessionId: string;
  service: Service;
  isShown: boolean;
  hasLog: boolean;
  onToggleLog(): void;
}

function ServiceRow({ sessionId, service, isShown, hasLog, onToggleLog }: RowProps): ReactNode {
  const { name, command, port, restarts, exit_code: exitCode } = service;
  const change = useServiceChange();
  const [isRemoving, setRemoving] = useState(false);
  const facts = [
    port !== undefined && `port ${port}`,
    restarts > 0 && plural(restarts, "restart"),
    exitCode !== undefined && `exit code ${exitCode}`,
  ];
  return (
    <li aria-label={name}>
      <div>
        <strong className="clip">{name}</strong>
        <StateTag service={service} />
        <small className="clip">{facts.filter(Boolean).join(" · ")}</small>
        <span className="push" />
        <IconButton icon={ScrollText} label={`Log of ${name}`} aria-pressed={hasLog} onClick={onToggleLog} />
        {mayExec(sessionId) && (
          <>
            <IconButton
              icon={RotateCcw}
              label={`Restart ${name}`}
              onClick={() => change(client.services.set(sessionId, name, { command, port }))}
            />
            <IconButton icon={Trash2} label={`Remove ${name}`} onClick={() => setRemoving(true)} />
          </>
        )}
      </div>
      <code className="clip" title={command}>
        {command}
      </code>
      {hasLog && isShown && <ServiceLog {...{ sessionId, service }} />}
      {isRemoving && <RemoveServiceDialog name={name} onClose={() => setRemoving(false)} />}
    </li>
  );
}

interface ListProps {
  sessionId: string;
  services: Service[];
  isShown: boolean;
  onAdd(): void;
}

/** One log at a time, since each takes one of the browser's six connections. */
export function ServiceList({ sessionId, services, isShown, onAdd }: ListProps): ReactNode {
  const [logged, setLogged] = useState<string>();
  const summary = (
    <>
      <strong>Services</strong>
      {services.map((service) => (
        <StateTag key={service.name} service={service} isNamed />
      ))}
    </>
  );
  return (
    <Fold className="services" summary={summary} open={services.every(({ port }) => port === undefined)}>
      <div className="scroll">
        <ul aria-label="Services">
          {services.map((service) => (
            <ServiceRow
              key={service.name}
              {...{ sessionId, service, isShown }}
              hasLog={logged === service.name}
              onToggleLog={() => setLogged(logged === service.name ? undefined : service.name)}
            />
          ))}
        </ul>
        {mayExec(sessionId) ? (
          <Button kind="quiet" icon={Plus} onClick={onAdd}>
            Add a service
          </Button>
        ) : (
          <small>You do not have permission to add, restart or remove a service. {ASK_FOR_EXEC}</small>
        )}
      </div>
    </Fold>
  );
}
