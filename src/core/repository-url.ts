const SCP_LIKE = /^(\w[\w.-]*)@(\w[\w.-]*):([\w.~/][\w.~/+-]*)$/;
const MAX_LENGTH = 2048;

export type ReadRepositoryUrl = { url: string; problem?: undefined } | { url?: undefined; problem: string };

/** The normal form, as git will be given it, so that a rule and git cannot read one URL in two ways. */
export function readRepositoryUrl(text: string): ReadRepositoryUrl {
  if (text.length > MAX_LENGTH) return { problem: `must have at most ${MAX_LENGTH} characters` };
  if (SCP_LIKE.test(text)) return { url: text };
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !/^(https?|ssh|file):$/.test(url.protocol) || /[?#]|%(2[ef]|5c|0[0ad])/i.test(url.href))
    return { problem: "must be a plain https, http, ssh or file URL" };
  if (url.password || (url.username && url.protocol !== "ssh:"))
    return {
      problem: "must hold no user or token, since it is stored and the agent can read it. Use workspaces.gitToken",
    };
  return { url: url.href };
}

export interface RepositoryAddress {
  /** `http` stands for https too. */
  transport: "http" | "ssh" | "file";
  /** The scheme, any user, the host and any port. The two spellings of an ssh URL have the same. */
  origin: string;
  hostname: string;
  /** With no slash before it. */
  path: string;
}

/** `url` is in the normal form. */
export function repositoryAddress(url: string): RepositoryAddress {
  const { protocol, username, host, hostname, pathname } = new URL(url.replace(SCP_LIKE, "ssh://$1@$2/$3"));
  return {
    transport: protocol === "ssh:" ? "ssh" : protocol === "file:" ? "file" : "http",
    origin: `${protocol}//${username && `${username}@`}${host.toLowerCase()}`,
    hostname: hostname.toLowerCase(),
    path: pathname.replace(/^\/+/, ""),
  };
}

/** A repository's own files must not make the host read its disk or use its ssh keys, unless its caller did. */
export function refusalOfTransport(url: string, parent: string): string | undefined {
  const { transport } = repositoryAddress(url);
  if (transport === "http" || transport === repositoryAddress(parent).transport) return undefined;
  return `${transport} URLs are fetched only for a repository that has one itself`;
}

/**
 * The absolute URL, in the normal form, for what `.gitmodules` says in the repository at `parent`. An ssh URL on the
 * host of an https parent is given as https, which the token works for.
 */
export function readSubmoduleUrl(text: string, parent: string): ReadRepositoryUrl {
  const outer = repositoryAddress(parent);
  if (/^\.\.?\//.test(text)) return readRelativeUrl(text, parent);
  const read = readRepositoryUrl(text.startsWith("/") ? `file://${encodeURI(text)}` : text);
  if (read.url === undefined) return read;
  const { transport, hostname, path } = repositoryAddress(read.url);
  const hasWebForm = transport === "ssh" && outer.transport === "http" && hostname === outer.hostname;
  return hasWebForm ? readRepositoryUrl(`${outer.origin}/${path}`) : read;
}

/** As git does, it takes the parent for a folder. Git would go on into the host's name, where this refuses. */
function readRelativeUrl(text: string, parent: string): ReadRepositoryUrl {
  const [, start = "", path = ""] = /^(\w+:\/\/[^/]*\/?|[^:]+:\/?)(.*)$/.exec(parent) ?? [];
  const names = path.split("/").filter(Boolean);
  for (const name of text.split("/")) {
    if (name === ".." && names.pop() === undefined) return { problem: "must not lead above its host" };
    if (!["", ".", ".."].includes(name)) names.push(name);
  }
  return readRepositoryUrl(`${start}${/[:/]$/.test(start) ? "" : "/"}${names.join("/")}`);
}
