import { ChevronLeft, ChevronRight } from "lucide-react";
import type { ReactNode } from "react";
import { IconButton } from "./buttons.js";

/** For a list that has the newest first. */
export function Pager({ page, pages, onTurn }: { page: number; pages: number; onTurn(page: number): void }): ReactNode {
  if (Math.max(page, pages) <= 1) return null;
  return (
    <div className="pager">
      <IconButton icon={ChevronLeft} label="Newer" disabled={page === 1} onClick={() => onTurn(page - 1)} />
      Page {page} of {pages}
      <IconButton icon={ChevronRight} label="Older" disabled={page >= pages} onClick={() => onTurn(page + 1)} />
    </div>
  );
}
