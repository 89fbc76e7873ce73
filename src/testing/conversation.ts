const NOTE = /<(turn_note|task-notification)>[\s\S]*?<\/\1>/g;

/** What a script needs of a request's history. A dialect feeds it the history in order. */
export class Conversation {
  readonly prompts: string[] = [];
  toolResults: string[] = [];
  notes: string[] = [];
  compaction = false;

  addPrompt(text: string): void {
    this.prompts.push(text);
    this.toolResults = [];
    this.notes = [];
  }

  /** Text that the harness or turnhold wrote, and not the user. */
  addContext(text: string): void {
    this.notes.push(...(text.match(NOTE) ?? []));
  }

  addStopFeedback(text: string): void {
    this.notes.push(...(text.match(NOTE) ?? [text]));
  }
}
