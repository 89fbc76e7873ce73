import { Bot, FlaskConical } from "lucide-react";
import type { ReactNode } from "react";
import { may } from "../api/caller.js";
import { type Component, ICONS, mayRun, nameOf, useCatalog } from "../api/catalog.js";
import { PageBar } from "../shell/page-bar.js";
import { adjust, go, place } from "../shell/place.js";
import { Empty, Unready } from "../ui/states.js";
import { preference, useStore } from "../ui/store.js";
import { notify } from "../ui/toasts.js";
import { Composer } from "./composer.js";
import { suggestions } from "./suggestions.js";

const lastUsed = preference("component");

const KINDS = [
  ["agent", "Agents"],
  ["team", "Teams"],
  ["workflow", "Workflows"],
] as const;

function Card({ component, isChosen }: { component: Component; isChosen: boolean }): ReactNode {
  const { type, name, description, model, sandboxed, scripted } = component;
  const Icon = ICONS[type];
  return (
    <label className="card">
      <input
        className="unseen"
        type="radio"
        name="with"
        checked={isChosen}
        onChange={() => adjust({ with: nameOf(component) })}
      />
      <span className="title">
        <Icon aria-hidden /> <strong className="clip">{name}</strong>
        {scripted && <span className="tag amber">scripted</span>}
      </span>
      {description && <span className="about">{description}</span>}
      <small className="clip">{[model, sandboxed && "sandboxed"].filter(Boolean).join(" · ")}</small>
    </label>
  );
}

function Chooser({ all }: { all: Component[] }): ReactNode {
  const wanted = useStore(place).with ?? lastUsed.get();
  const chosen = all.find((component) => nameOf(component) === wanted) ?? all[0];
  if (!chosen) {
    return (
      <Empty icon={Bot} title="There is nothing to talk to">
        This server has no agent, team or workflow that you may send messages to.
      </Empty>
    );
  }
  return (
    <div className="column start">
      <div className="scroll">
        <div className="home">
          {KINDS.filter(([kind]) => all.some(({ type }) => type === kind)).map(([kind, title]) => (
            <fieldset key={kind}>
              <legend>{title}</legend>
              <div className="cards">
                {all
                  .filter(({ type }) => type === kind)
                  .map((component) => (
                    <Card key={component.id} component={component} isChosen={component === chosen} />
                  ))}
              </div>
            </fieldset>
          ))}
          {chosen.scripted && (
            <aside className="notice">
              <FlaskConical aria-hidden />
              <p>
                <strong>{chosen.name} has no key, so a scripted model answers.</strong> It echoes what you write, and
                runs the lines that begin with <code>$</code>. The harness and the commands are real: try a prompt
                below. For real work, start the server with <code>ANTHROPIC_API_KEY</code> or{" "}
                <code>OPENAI_API_KEY</code>.
              </p>
            </aside>
          )}
        </div>
      </div>
      <Composer
        address={{ owner: chosen }}
        noSourceTitle="Nothing"
        name={chosen.name}
        suggest={chosen.scripted ? suggestions : undefined}
        onSent={({ session_id: sessionId }) => {
          lastUsed.set(nameOf(chosen));
          if (may("sessions:read", sessionId)) go({ page: "session", sessionId });
          else notify("The message was sent. You do not have permission to read its session.");
        }}
      />
    </div>
  );
}

export function Home(): ReactNode {
  const catalog = useCatalog();
  return (
    <div className="column">
      <PageBar title="New session" />
      {catalog.data ? <Chooser all={catalog.data.filter(mayRun)} /> : <Unready query={catalog} />}
    </div>
  );
}
