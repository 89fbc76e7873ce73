import { Menu } from "lucide-react";
import type { ReactNode } from "react";
import { IconButton } from "../ui/buttons.js";
import { useTitle } from "../ui/hooks.js";
import { Store } from "../ui/store.js";

/** On a narrow screen, the sidebar is a drawer. */
export const drawerOpen = new Store(false);

export function PageBar({ title, children }: { title: string; children?: ReactNode }): ReactNode {
  useTitle(title);
  return (
    <header className="bar">
      <IconButton className="menu" icon={Menu} label="Open the menu" onClick={() => drawerOpen.set(true)} />
      <h1 className="clip">{title}</h1>
      {children}
    </header>
  );
}
