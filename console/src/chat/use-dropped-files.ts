import { useEffect, useEffectEvent, useState } from "react";

/** Takes files that are dropped anywhere on the page. Gives whether some are being held over it. */
export function useDroppedFiles(take: (files: File[]) => void): boolean {
  const [isOver, setOver] = useState(false);
  const onFiles = useEffectEvent(take);
  useEffect(() => {
    const done = new AbortController();
    const listen = (event: DragEvent): void => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      // Or the browser would leave the console, to show the file.
      event.preventDefault();
      setOver(event.type === "dragover" || (event.type === "dragleave" && event.relatedTarget !== null));
      if (event.type === "drop") onFiles([...event.dataTransfer.files]);
    };
    for (const type of ["dragover", "dragleave", "drop"] as const)
      addEventListener(type, listen, { signal: done.signal });
    return () => done.abort();
  }, []);
  return isOver;
}
