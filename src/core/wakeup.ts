/** Remembers that it was notified, so that a notice between a read and the wait that follows it is not lost. */
export class Wakeup {
  #notified = false;
  #wake: (() => void) | undefined;

  readonly notify = (): void => {
    this.#notified = true;
    this.#wake?.();
  };

  /** Resolves true once notified since the last wait, or false after `ms`. Keeps the process alive meanwhile. */
  async wait(ms: number): Promise<boolean> {
    if (!this.#notified) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        timer = setTimeout(resolve, ms);
      });
      clearTimeout(timer);
    }
    const notified = this.#notified;
    this.#notified = false;
    return notified;
  }
}
