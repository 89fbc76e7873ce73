import { Check, Copy, LoaderCircle, type LucideIcon } from "lucide-react";
import { type ComponentProps, type MouseEvent, type ReactNode, useImperativeHandle, useRef, useState } from "react";
import { useReadingTime } from "./reading-time.js";
import { notify, report } from "./toasts.js";

interface ButtonProps extends Omit<ComponentProps<"button">, "onClick"> {
  icon?: LucideIcon;
  kind?: "primary" | "danger" | "quiet";
  /** If it returns a promise, the button is busy until that settles, and a failure is reported. */
  onClick?: ((event: MouseEvent<HTMLButtonElement>) => unknown) | undefined;
  /** Its action is under way. Unlike a disabled button, it keeps the focus. */
  busy?: boolean | undefined;
  /** The id of what it acts on. It takes no press just after that has appeared, changed or moved. */
  target?: string | undefined;
}

export function Button(props: ButtonProps): ReactNode {
  const { icon, kind, children, className = "", onClick, busy, target, ref, ...rest } = props;
  const button = useRef<HTMLButtonElement>(null);
  useImperativeHandle(ref, () => button.current as HTMLButtonElement);
  const pressedAt = useRef<number>(undefined);
  const [isRunning, setRunning] = useState(false);
  const { isFresh, wasRead } = useReadingTime(button, target);
  const isBusy = busy || isRunning;
  const Icon = isBusy ? LoaderCircle : icon;

  function click(event: MouseEvent<HTMLButtonElement>): void {
    const isRead = wasRead((event.isTrusted && pressedAt.current) || event.timeStamp, event.detail > 0);
    pressedAt.current = undefined;
    if (isBusy || !isRead) {
      event.preventDefault();
      if (!isBusy)
        notify(
          `“${props["aria-label"] ?? event.currentTarget.textContent}” had only just appeared there, so nothing was done. Press it again if you meant it.`,
        );
      return;
    }
    const result = onClick?.(event);
    if (!(result instanceof Promise)) return;
    setRunning(true);
    result.catch(report).finally(() => setRunning(false));
  }

  return (
    <button
      type="button"
      {...rest}
      ref={button}
      className={`button ${kind ?? ""} ${className}`}
      aria-busy={isBusy || undefined}
      aria-disabled={isBusy || isFresh || undefined}
      onClick={click}
      onPointerDown={(event) => {
        pressedAt.current = event.timeStamp;
        rest.onPointerDown?.(event);
      }}
      onPointerLeave={(event) => {
        // A finger leaves before its click comes.
        if (event.pointerType === "mouse") pressedAt.current = undefined;
        rest.onPointerLeave?.(event);
      }}
      onKeyDown={(event) => {
        const isPress = event.key === "Enter" || event.key === " ";
        if (isPress && event.repeat) event.preventDefault();
        else if (isPress) pressedAt.current = event.timeStamp;
        rest.onKeyDown?.(event);
      }}
    >
      {Icon && <Icon aria-hidden className={isBusy ? "spinner" : undefined} />}
      {children}
    </button>
  );
}

export function IconButton({ label, className = "", ...rest }: ButtonProps & { label: string }): ReactNode {
  return <Button kind="quiet" className={`square ${className}`} aria-label={label} title={label} {...rest} />;
}

type FileButtonProps = ComponentProps<typeof IconButton> & { onFiles(files: File[]): void };

export function FileButton({ onFiles, ...rest }: FileButtonProps): ReactNode {
  const picker = useRef<HTMLInputElement>(null);
  return (
    <>
      <IconButton {...rest} onClick={() => picker.current?.click()} />
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          onFiles([...(target.files ?? [])]);
          // Or choosing the same file again would be no change.
          target.value = "";
        }}
      />
    </>
  );
}

export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }): ReactNode {
  const [copied, setCopied] = useState(false);
  // A page on plain HTTP has no clipboard, off loopback.
  if (!navigator.clipboard) return null;
  const copy = async (): Promise<void> => {
    await navigator.clipboard.writeText(text);
    setCopied(true);
    setTimeout(setCopied, 1500, false);
  };
  return (
    <IconButton
      icon={copied ? Check : Copy}
      label={copied ? "Copied" : label}
      onClick={() => void copy().catch(report)}
    />
  );
}

interface TabsProps<Name extends string> {
  label: string;
  tabs: readonly { name: Name; title: string; count?: number | undefined }[];
  current: Name;
  onChoose(name: Name): void;
}

export function Tabs<Name extends string>({ label, tabs, current, onChoose }: TabsProps<Name>): ReactNode {
  return (
    <div
      className="tabs"
      role="tablist"
      aria-label={label}
      onKeyDown={({ key, currentTarget }) => {
        const step = { ArrowRight: 1, ArrowLeft: tabs.length - 1 }[key];
        const at = step && (tabs.findIndex(({ name }) => name === current) + step) % tabs.length;
        const next = at === undefined ? undefined : (currentTarget.children[at] as HTMLElement);
        next?.focus();
        next?.click();
      }}
    >
      {tabs.map(({ name, title, count }) => (
        <button
          type="button"
          role="tab"
          key={name}
          aria-selected={name === current}
          tabIndex={name === current ? 0 : -1}
          onClick={() => onChoose(name)}
        >
          {title}
          {count ? <span className="count">{count.toLocaleString("en")}</span> : null}
        </button>
      ))}
    </div>
  );
}
