import { useEffect, useEffectEvent, useState } from "react";

export interface Given {
  files: File[];
  /** Their names. A browser passes a folder off as a file that cannot be read. */
  folders: string[];
}

/** What was dropped or pasted. It can be read only during the event. */
export function givenIn({ items }: DataTransfer): Given {
  const given: Given = { files: [], folders: [] };
  for (const item of items) {
    const file = item.getAsFile();
    if (file && item.webkitGetAsEntry()?.isDirectory) given.folders.push(file.name);
    else if (file) given.files.push(file);
  }
  return given;
}

/** Takes files that are dropped anywhere on the page. Gives whether some are being held over it. */
export function useDroppedFiles(take: (given: Given) => void): boolean {
  const [isOver, setOver] = useState(false);
  const onFiles = useEffectEvent(take);
  useEffect(() => {
    const done = new AbortController();
    const listen = (event: DragEvent): void => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      // Or the browser would leave the console, to show the file.
      event.preventDefault();
      setOver(event.type === "dragover" || (event.type === "dragleave" && event.relatedTarget !== null));
      if (event.type === "drop") onFiles(givenIn(event.dataTransfer));
    };
    for (const type of ["dragover", "dragleave", "drop"] as const)
      addEventListener(type, listen, { signal: done.signal });
    return () => done.abort();
  }, []);
  return isOver;
}
