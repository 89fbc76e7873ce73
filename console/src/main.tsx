import { QueryClientProvider } from "@tanstack/react-query";
import { StrictMode } from "react";
import { createRoot } from "react-dom/client";
import { queries } from "./api/client.js";
import { App } from "./shell/app.js";
import { watchSignOut } from "./shell/identity.js";
import "./styles/base.css";
import "./styles/controls.css";
import "./styles/shell.css";
import "./styles/chat.css";
import "./styles/turn.css";
import "./styles/mid-turn.css";
import "./styles/content.css";
import "./styles/workspace.css";
import "./styles/editor.css";
import "./styles/computer.css";
import "./styles/queue.css";

watchSignOut();

createRoot(document.getElementById("root") as HTMLElement).render(
  <StrictMode>
    <QueryClientProvider client={queries}>
      <App />
    </QueryClientProvider>
  </StrictMode>,
);
