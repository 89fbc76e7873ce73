import { Trash2 } from "lucide-react";
import { type ReactNode, useState } from "react";
import type { Environment } from "../../../src/client/index.js";
import { may } from "../api/caller.js";
import { client, queries } from "../api/client.js";
import { Age } from "../ui/age.js";
import { Button } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { bytes, firstLine, shortCommit } from "../ui/format.js";
import { type RunStatus, Status } from "../ui/status.js";

const LOOKS: Record<Environment["status"], { status: RunStatus; title: string }> = {
  building: { status: "RUNNING", title: "Building" },
  ready: { status: "COMPLETED", title: "Ready" },
  failed: { status: "ERROR", title: "Failed" },
};

const usersOf = ({ scope, user_id }: Environment): string =>
  scope === undefined ? (user_id ?? "Runs with no user") : `All in ${scope}`;

function DropDialog({ environment, onClose }: { environment: Environment; onClose(): void }): ReactNode {
  const { environment_id: id, repository, agent_id, setup, error } = environment;
  async function drop(): Promise<void> {
    await client.environments.drop(id);
    await queries.invalidateQueries({ queryKey: ["environments"] });
  }
  const facts = {
    Repository: repository,
    Agent: agent_id,
    "Used by": usersOf(environment),
    "Set-up": setup,
    Error: error,
  };
  return (
    <Dialog
      title="Drop the environment?"
      action={{ title: "Drop", busyTitle: "Dropping…", danger: true, run: drop }}
      onClose={onClose}
    >
      <dl className="run-facts">
        {Object.entries(facts).flatMap(([title, value]) =>
          value ? [<dt key={title}>{title}</dt>, <dd key={`${title} is`}>{value.slice(0, 300)}</dd>] : [],
        )}
      </dl>
      <p>The sessions that started from it keep their files. The next one fetches and sets up again.</p>
    </Dialog>
  );
}

export function EnvironmentRow({ environment }: { environment: Environment }): ReactNode {
  const { environment_id: id, repository, agent_id, ref, commit, setup, error, size_bytes: size } = environment;
  const [isAsked, setAsked] = useState(false);
  const notes = [agent_id, ref, commit && shortCommit(commit), setup && firstLine(setup)];
  return (
    <tr>
      <td>
        <Status {...LOOKS[environment.status]} />
      </td>
      <td className="wide">
        <span id={id} className="clip" title={repository}>
          {repository}
        </span>
        <small className="clip">{notes.filter(Boolean).join(" · ")}</small>
        {error && (
          <small className="clip problem" title={error}>
            {error}
          </small>
        )}
      </td>
      <td className="spare clip">{usersOf(environment)}</td>
      <td className="spare">{size !== undefined && bytes(size)}</td>
      <td className="spare">
        <Age of={environment.built_at ?? environment.created_at} />
      </td>
      <td className="end">
        {may("sessions:delete") && (
          <Button icon={Trash2} aria-describedby={id} onClick={() => setAsked(true)}>
            Drop
          </Button>
        )}
        {isAsked && <DropDialog environment={environment} onClose={() => setAsked(false)} />}
      </td>
    </tr>
  );
}
