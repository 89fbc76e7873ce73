import { Check, Copy, type LucideIcon } from "lucide-react";
import { type ComponentProps, type ReactNode, useRef, useState } from "react";
import { report } from "./toasts.js";

type ButtonProps = ComponentProps<"button"> & { icon?: LucideIcon; kind?: "primary" | "danger" | "quiet" };

export function Button({ icon: Icon, kind, children, className = "", ...rest }: ButtonProps): ReactNode {
  return (
    <button type="button" className={`button ${kind ?? ""} ${className}`} {...rest}>
      {Icon && <Icon aria-hidden />}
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
    <IconButton icon={copied ? Check : Copy} label={copied ? "Copied" : label} onClick={() => copy().catch(report)} />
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
