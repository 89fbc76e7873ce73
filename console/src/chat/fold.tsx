import { ChevronRight } from "lucide-react";
import { type ReactNode, useState } from "react";

interface FoldProps {
  className: string;
  summary: ReactNode;
  /** Until the reader has opened or closed it. */
  open?: boolean;
  children: ReactNode;
}

/** What it holds is drawn only while it is open, however much of that streams in. */
export function Fold({ className, summary, open = false, children }: FoldProps): ReactNode {
  const [chosen, choose] = useState<boolean>();
  const isOpen = chosen ?? open;
  return (
    <div className={`fold ${className}`}>
      <button type="button" aria-expanded={isOpen} onClick={() => choose(!isOpen)}>
        <ChevronRight className="chevron" aria-hidden />
        {summary}
      </button>
      {isOpen && children}
    </div>
  );
}
