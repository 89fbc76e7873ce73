import { clearScreenDown, cursorTo, type Interface, moveCursor } from "node:readline";
import { routeOutput } from "./terminal.js";

/**
 * Keeps a prompt, and what is typed at it, on a line of their own below the output. The prompt is taken away for each
 * write and drawn again. It gives way to half a line of output, unless something is typed: then that half waits.
 */
export class PromptLine {
  readonly #lines: Interface;
  /** A dumb terminal cannot erase a line, so output only begins a new one. */
  readonly #erases = process.env.TERM !== "dumb";
  readonly #idlePrompt: string;
  /** An idle prompt appears only when a key is pressed, and a hidden one also after each line of output. */
  #state: "idle" | "hidden" | "shown" | "closed" = "idle";
  /** `broken`: the prompt has taken the next line, so the output's own line break would leave an empty one. */
  #outputLine: "ended" | "open" | "broken" = "ended";
  #held: { output: NodeJS.WriteStream; text: string } | undefined;

  constructor(lines: Interface, idlePrompt: string) {
    this.#lines = lines;
    this.#idlePrompt = idlePrompt;
    lines.setPrompt(idlePrompt);
    // Before readline, which draws over whichever line the cursor is on.
    process.stdin.prependListener("keypress", () => this.#reveal());
    process.stderr.prependListener("resize", () => this.#reveal());
    lines.on("line", () => this.#entered());
    lines.once("close", () => {
      this.remove();
      this.#state = "closed";
    });
    routeOutput((output, text) => this.#write(output, text));
  }

  show(prompt: string): void {
    this.#hide();
    this.#lines.setPrompt(prompt);
    this.#reveal();
  }

  /** Asks with a prompt that lasts for one line, which is no `line` event. */
  ask(question: string, signal: AbortSignal): Promise<string | undefined> {
    this.#hide();
    this.#takeLine();
    return new Promise((resolve) => {
      const end = (line?: string): void => {
        this.#lines.off("close", stop);
        signal.removeEventListener("abort", stop);
        this.#entered();
        resolve(line);
      };
      const stop = (): void => end();
      signal.addEventListener("abort", stop);
      this.#lines.once("close", stop).question(question, { signal }, end);
    });
  }

  /** What has been typed is kept for the next prompt. */
  remove(): void {
    if (this.#state === "closed") return;
    this.#hide();
    this.#lines.setPrompt(this.#idlePrompt);
    this.#state = "idle";
    this.#writeHeld();
  }

  /** The line has been ended, and stays on the screen. */
  #entered(): void {
    if (this.#state === "shown") this.#state = "hidden";
    this.#writeHeld();
  }

  #takeLine(): void {
    if (this.#outputLine === "open") {
      process.stderr.write("\n");
      this.#outputLine = "broken";
    }
    this.#state = "shown";
    // Readline would first go up the rows that a long line took when it last drew it, and that are now output.
    Object.assign(this.#lines, { prevRows: 0 });
  }

  #reveal(): void {
    if (this.#state === "shown" || this.#state === "closed") return;
    this.#takeLine();
    this.#lines.prompt(true);
    if (!this.#erases) process.stderr.write(this.#lines.line);
  }

  #hide(): void {
    if (this.#state !== "shown") return;
    this.#state = "hidden";
    if (!this.#erases) return void process.stderr.write("\n");
    // After a paste that just fills a row, the cursor goes to the next only with another character.
    const { rows, cols } = this.#lines.getCursorPos();
    if (cols === 0) process.stderr.write(" ");
    moveCursor(process.stderr, 0, -rows);
    cursorTo(process.stderr, 0);
    clearScreenDown(process.stderr);
  }

  #write(output: NodeJS.WriteStream, text: string): void {
    if (!output.isTTY) return void output.write(text);
    if (this.#held?.output !== output) this.#writeHeld();
    const all = (this.#held?.text ?? "") + text;
    const isTyping = this.#state === "shown" && this.#lines.line !== "";
    const end = isTyping ? all.lastIndexOf("\n") + 1 : all.length;
    this.#held = end < all.length ? { output, text: all.slice(end) } : undefined;
    this.#put(output, all.slice(0, end));
    if (this.#state === "hidden" && this.#outputLine !== "open" && (this.#erases || isTyping)) this.#reveal();
  }

  #writeHeld(): void {
    const held = this.#held;
    this.#held = undefined;
    if (held) this.#put(held.output, held.text);
  }

  #put(output: NodeJS.WriteStream, text: string): void {
    if (!text) return;
    this.#hide();
    output.write(this.#outputLine === "broken" ? text.replace(/^\n/, "") : text);
    this.#outputLine = text.endsWith("\n") ? "ended" : "open";
  }
}
