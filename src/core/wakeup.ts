/** Remembers that it was rung, so that a notice between a read and the wait that follows it is not lost. */
export class Wakeup {
  #rung = false;
  #wake: (() => void) | undefined;

  readonly notify = (): void => {
    this.#rung = true;
    this.#wake?.();
  };

  /** Resolves true once rung since the last wait, or false after `ms`. Keeps the process alive meanwhile. */
  async wait(ms: number): Promise<boolean> {
    if (!this.#rung) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#wake = resolve;
        timer = setTimeout(resolve, ms);
      });
      clearTimeout(timer);
    }
    const rung = this.#rung;
    this.#rung = false;
    return rung;
  }
}
