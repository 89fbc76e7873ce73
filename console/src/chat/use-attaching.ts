import { useRef, useState } from "react";
import { explain } from "../ui/errors.js";
import { changeDraft, readDraft } from "./draft.js";
import { folderProblem, readArchive, readAttachment, type Taker } from "./draft-checks.js";
import type { Given } from "./use-dropped-files.js";

interface Attaching {
  attach(given: Given): void;
  chooseArchive(file: File): void;
  /** A message that was sent now would go without them. */
  isReading: boolean;
  /** Why some of the last files were left out. */
  refusals: string[];
  dismiss(): void;
}

/** Checks files, and adds to a draft those that the server will take. */
export function useAttaching(sessionId: string | undefined, taker: Taker): Attaching {
  const [refusals, setRefusals] = useState<string[]>([]);
  const [reading, setReading] = useState(0);
  // One file at a time, since each is checked against those before it.
  const last = useRef(Promise.resolve());
  function read(work: () => Promise<void>): void {
    setReading((count) => count + 1);
    last.current = last.current
      .then(work)
      .catch((error: unknown) => setRefusals((all) => [...new Set([...all, explain(error)])]))
      .finally(() => setReading((count) => count - 1));
  }
  return {
    attach({ files, folders }) {
      setRefusals(folders.map(folderProblem));
      for (const file of files) {
        read(async () => {
          const attached = await readAttachment(file, readDraft(sessionId).files, taker);
          void changeDraft(sessionId, { files: [...readDraft(sessionId).files, attached] });
        });
      }
    },
    chooseArchive(file) {
      setRefusals([]);
      read(async () => void changeDraft(sessionId, { archive: await readArchive(file, taker) }));
    },
    isReading: reading > 0,
    refusals,
    dismiss: () => setRefusals([]),
  };
}
