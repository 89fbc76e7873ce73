import { type ReactNode, useState } from "react";
import { Boundary } from "../ui/states.js";

/** Drawn when it is first shown, and from then on only hidden, so that its page or its shell goes on. */
export function LastingPanel({ isShown, children }: { isShown: boolean; children: ReactNode }): ReactNode {
  const [wasShown, setWasShown] = useState(isShown);
  if (isShown && !wasShown) setWasShown(true);
  return (
    <div className="column panel" hidden={!isShown}>
      {wasShown && <Boundary>{children}</Boundary>}
    </div>
  );
}
