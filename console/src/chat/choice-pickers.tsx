import type { ReactNode } from "react";
import type { Chosen, Offered } from "./choices.js";

interface PickerProps<Value> {
  label: string;
  options: readonly Value[] | undefined;
  value: Value | undefined;
  onChange(value: Value | undefined): void;
}

function Picker<Value extends string>({ label, options = [], value, onChange }: PickerProps<Value>): ReactNode {
  if (options.length === 0) return null;
  return (
    <label>
      {label}
      <select
        aria-label={label}
        value={value ?? ""}
        onChange={({ target }) => onChange(options.find((each) => each === target.value))}
      >
        <option value="">Default</option>
        {options.map((each) => (
          <option key={each}>{each}</option>
        ))}
      </select>
    </label>
  );
}

interface PickersProps {
  offered: Offered;
  chosen: Chosen;
  disabled: boolean;
  note: string | undefined;
  onChange(chosen: Chosen): void;
}

export function ChoicePickers({ offered, chosen, disabled, note, onChange }: PickersProps): ReactNode {
  const { mode = [], model = [], effort = [] } = offered ?? {};
  if (mode.length + model.length + effort.length === 0) return null;
  return (
    <fieldset className="pickers" aria-label="For this message" disabled={disabled}>
      {mode.includes("plan") && (
        <label title="The agent only reads, and changes nothing until you have approved its plan">
          <input
            type="checkbox"
            checked={chosen.mode === "plan"}
            onChange={({ target }) => onChange({ ...chosen, mode: target.checked ? "plan" : undefined })}
          />
          Plan first
        </label>
      )}
      <Picker label="Model" options={model} value={chosen.model} onChange={(model) => onChange({ ...chosen, model })} />
      <Picker
        label="Effort"
        options={effort}
        value={chosen.effort}
        onChange={(effort) => onChange({ ...chosen, effort })}
      />
      <small role="status">{note}</small>
    </fieldset>
  );
}

/** What a turn was sent with. */
export function ChoiceTags({ chosen: { mode, model, effort } = {} }: { chosen: Chosen | undefined }): ReactNode {
  const tags = [mode && "Plan first", model, effort && `${effort} effort`].filter(Boolean);
  return tags.length > 0 && <small className="chosen">{tags.join(" · ")}</small>;
}
