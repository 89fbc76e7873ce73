import { FitAddon } from "@xterm/addon-fit";
import { Terminal as Xterm } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import type { Terminal, TerminalOptions } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import "./adopted-style.js";
import { onThemeChange, themeAt } from "./terminal-theme.js";

/** Only this file imports xterm.js, and it is loaded with the first terminal. */

const MAX_CELLS = 1000;
const REPLAY_MS = 1000;
// biome-ignore lint/suspicious/noControlCharactersInRegex: a terminal's answers begin with one
const ANSWER = /^\u001b(\[[?>]?[\d;]+(\$y|[cRn])$|[\]P].)/;

export interface Screen {
  terminal: Terminal;
  xterm: Xterm;
}

type ScreenOptions = Pick<TerminalOptions, "terminalId" | "onNotice" | "onState"> & { signal: AbortSignal };

/** False leaves the key to the browser: the keyboard needs a way out, and a selection a way to be copied. */
function isForShell(xterm: Xterm, { key, shiftKey, ctrlKey }: KeyboardEvent): boolean {
  return !(key === "Tab" && shiftKey) && !(key === "c" && ctrlKey && xterm.hasSelection());
}

/** Draws a session's terminal in `host`. The signal takes it off the page, and leaves its shell running. */
export function openScreen(host: HTMLElement, sessionId: string, options: ScreenOptions): Screen {
  const { signal } = options;
  const xterm = new Xterm({
    fontFamily: getComputedStyle(host).getPropertyValue("--mono"),
    fontSize: 12,
    lineHeight: 1.2,
    scrollback: 5000,
    minimumContrastRatio: 4.5,
    theme: themeAt(host),
  });
  const fitter = new FitAddon();
  xterm.loadAddon(fitter);
  xterm.open(host);
  xterm.attachCustomKeyEventHandler((event) => isForShell(xterm, event));
  function fit(): void {
    // Behind another tab it has no size.
    const size = host.clientWidth > 0 && fitter.proposeDimensions();
    if (size && size.cols > 0) xterm.resize(Math.min(size.cols, MAX_CELLS), Math.min(size.rows, MAX_CELLS));
  }
  fit();

  let replayEnds = options.terminalId ? Number.POSITIVE_INFINITY : 0;
  const terminal = client.terminals.open(sessionId, {
    ...options,
    cols: xterm.cols,
    rows: xterm.rows,
    retrySeconds: Number.POSITIVE_INFINITY,
    onOutput: (bytes) => new Promise((written) => xterm.write(bytes, written)),
    onState(state) {
      if (state === "open") replayEnds = Math.min(replayEnds, performance.now() + REPLAY_MS);
      options.onState?.(state);
    },
  });
  // A replay holds the questions that programs once asked of the terminal. New answers would land at the prompt.
  xterm.onData((text) => (performance.now() < replayEnds && ANSWER.test(text)) || terminal.write(text));
  xterm.onBinary((text) => terminal.write(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
  xterm.onResize(({ cols, rows }) => terminal.resize(cols, rows));
  void terminal.ended.then(() => {
    if (signal.aborted) return;
    xterm.options.disableStdin = true;
    xterm.write("\u001b[?25l");
  });

  const observer = new ResizeObserver(fit);
  observer.observe(host);
  onThemeChange(() => {
    xterm.options.theme = themeAt(host);
  }, signal);
  signal.addEventListener("abort", () => {
    observer.disconnect();
    xterm.dispose();
  });
  return { terminal, xterm };
}
