import { ArrowUp, CornerDownRight, ListEnd } from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "../ui/buttons.js";

const LOOKS = { send: ["Send", ArrowUp], queue: ["Queue", ListEnd], steer: ["Steer", CornerDownRight] } as const;

/** What Enter does with a message. */
export type Way = keyof typeof LOOKS;

interface SendProps {
  way: Way;
  isBlank: boolean;
  isSending: boolean;
  onSend(): void;
  /** Present if it would steer, and could wait instead. */
  onQueue: (() => void) | undefined;
}

export function SendButtons({ way, isBlank, isSending, onSend, onQueue }: SendProps): ReactNode {
  const [title, icon] = LOOKS[way];
  return (
    <span className="ways">
      {onQueue && (
        <Button
          icon={ListEnd}
          title="Send it as a turn of its own, after this one"
          disabled={isBlank || isSending}
          onClick={onQueue}
        >
          Queue
        </Button>
      )}
      <Button kind="primary" icon={icon} disabled={isBlank} busy={isSending} onClick={onSend}>
        {isSending ? "Sending…" : title}
      </Button>
    </span>
  );
}
