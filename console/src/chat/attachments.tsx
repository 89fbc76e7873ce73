import { useQuery } from "@tanstack/react-query";
import { Download, Paperclip } from "lucide-react";
import { type ReactNode, useCallback, useState } from "react";
import type { RunRef, RunSummary } from "../../../src/client/index.js";
import { client } from "../api/client.js";
import { download } from "../api/download.js";
import { Button } from "../ui/buttons.js";
import { Dialog } from "../ui/dialog.js";
import { bytes } from "../ui/format.js";
import { Unready } from "../ui/states.js";

type Attachment = NonNullable<RunSummary["attachments"]>[number];
type Shown = { picture: Blob } | { text: string | undefined };

const TEXT_BYTES = 100 * 1024;

/** The start of a text. Undefined for any other file. */
async function startOf({ body }: Response): Promise<string | undefined> {
  const reader = body?.getReader();
  const decoder = new TextDecoder("utf-8", { fatal: true });
  let text = "";
  for (let left = TEXT_BYTES; reader && left > 0; ) {
    const { value } = await reader.read();
    if (!value) break;
    try {
      text += decoder.decode(value.subarray(0, left), { stream: true });
    } catch {
      text = "\0";
    }
    left = text.includes("\0") ? 0 : left - value.length;
  }
  await reader?.cancel();
  return text.includes("\0") ? undefined : text;
}

function Picture({ picture, name }: { picture: Blob; name: string }): ReactNode {
  const show = useCallback(
    (image: HTMLImageElement) => {
      const url = URL.createObjectURL(picture);
      image.src = url;
      return () => URL.revokeObjectURL(url);
    },
    [picture],
  );
  return <img ref={show} alt={name} />;
}

function Preview({
  run,
  attachment: { name, media_type, size_bytes },
}: {
  run: RunRef;
  attachment: Attachment;
}): ReactNode {
  const query = useQuery({
    queryKey: ["attachment", run.run_id, name],
    async queryFn({ signal }): Promise<Shown> {
      if (media_type === "application/pdf") return { text: undefined };
      const response = await client.sessions.attachment(run, name, { signal });
      // The server gives an image's type only to bytes that are one, and never to an SVG.
      const isPicture = response.headers.get("content-type")?.startsWith("image/");
      return isPicture ? { picture: await response.blob() } : { text: await startOf(response) };
    },
    staleTime: Number.POSITIVE_INFINITY,
    gcTime: 0,
  });
  const shown = query.data;
  if (!shown) return <Unready query={query} />;
  if ("picture" in shown) return <Picture picture={shown.picture} name={name} />;
  if (shown.text === undefined) return <p>This kind of file cannot be shown here. Download it to open it.</p>;
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: so that the keyboard can scroll it */}
      <pre tabIndex={0}>{shown.text}</pre>
      {size_bytes > TEXT_BYTES && <small>These are its first {bytes(TEXT_BYTES)}. Download it for the rest.</small>}
    </>
  );
}

/** The files that were sent with a message. */
export function Attachments({
  run,
  attachments = [],
}: {
  run: RunRef;
  attachments: Attachment[] | undefined;
}): ReactNode {
  const [opened, setOpened] = useState<Attachment>();
  if (attachments.length === 0) return null;
  return (
    <div className="chips">
      {attachments.map((each) => (
        <Button key={each.name} className="chip" icon={Paperclip} title={each.name} onClick={() => setOpened(each)}>
          <span className="clip">{each.name}</span> <small>{bytes(each.size_bytes)}</small>
        </Button>
      ))}
      {opened && (
        <Dialog title={opened.name} onClose={() => setOpened(undefined)}>
          <div className="attachment">
            <Button icon={Download} onClick={() => download(client.sessions.attachment(run, opened.name), opened.name)}>
              Download
            </Button>
            <Preview run={run} attachment={opened} />
          </div>
        </Dialog>
      )}
    </div>
  );
}
