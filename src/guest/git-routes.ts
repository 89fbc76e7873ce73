import { canonicalHost } from "../core/egress.js";
import { GIT_PROXY_USER, gatewayPathOf, spellingsOf } from "../core/git-gateway.js";
import { WORKSPACE_DIR } from "../core/layout.js";
import { isExemptFromProxy } from "../core/no-proxy.js";
import type { RemoteRoute, RemotesCall } from "./protocol/remotes.js";

/** A list as the value stands for a file with those settings, which is included. */
export type GitSetting = [section: string, name: string, key: string, value: string | GitSetting[]];

/** What can follow in a repository's name. */
const NAME_CHARACTERS = [..."abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."];

const rewrite = (from: string, to: string, key = "insteadOf"): GitSetting => ["url", to, key, from];

const hostOf = (url: string): string => canonicalHost(new URL(url).hostname) ?? "";

/** Git-lfs takes no proxy to loopback and no pinned key, so in the repositories that meet `condition` it goes straight. */
function lfsEndpoint(condition: string, url: string, gateway: string): GitSetting {
  return ["includeIf", condition, "path", [["remote", "origin", "lfsurl", `${gateway}${gatewayPathOf(url)}/info/lfs`]]];
}

/** The URL stays what it is, in `git remote -v` and in the message of a merge. Git matches it by whole segments. */
function byProxy(url: string, gateway: string, pin: string | undefined): GitSetting[] {
  const http = {
    proxy: gateway.replace("//", `//${GIT_PROXY_USER}@`),
    proxyAuthMethod: "basic",
    ...(pin && url.startsWith("https:") && { sslVerify: "false", pinnedPubkey: pin }),
  };
  const settings = Object.entries(http).map(([key, value]): GitSetting => ["http", url, key, value]);
  return [...settings, lfsEndpoint(`hasconfig:remote.*.url:${url}`, url, gateway)];
}

/** Git rewrites by the longest prefix, so a rewrite to itself leaves `app-other`, or a push, as it is. */
function exceptions({ url, hasOwnWay, hasSecretsRule, pushesItself }: RemoteRoute): GitSetting[] {
  const spellings = spellingsOf(url);
  const others =
    hasOwnWay || hasSecretsRule ? spellings.flatMap((spelling) => NAME_CHARACTERS.map((next) => spelling + next)) : [];
  const pushes = pushesItself ? [rewrite(spellings[0], spellings[0], "pushInsteadOf")] : [];
  return [...others.map((prefix) => rewrite(prefix, prefix)), ...pushes];
}

/** `.gitmodules` often has the ssh form of a URL that the host fetches over https. */
function sshForms({ url, hasOwnWay }: RemoteRoute): string[] {
  if (hasOwnWay || !url.startsWith("https:")) return [];
  const { hostname, pathname } = new URL(spellingsOf(url)[0]);
  return [`git@${hostname}:${pathname.slice(1)}`, `ssh://git@${hostname}${pathname}`];
}

/** What has git, when it runs with `env`, send its requests for these repositories to the gateway. */
export function routeSettings({ routes, pin }: RemotesCall, gatewayPort: number, env: NodeJS.ProcessEnv): GitSetting[] {
  const gateway = `http://127.0.0.1:${gatewayPort}`;
  // A proxy is for fetches and pushes alike, and `no_proxy` outranks it.
  const isProxied = ({ url, fetchesItself, pushesItself }: RemoteRoute): boolean =>
    /^https?:/.test(url) && !fetchesItself && !pushesItself && !isExemptFromProxy(hostOf(url), env);
  const settingsFor = (route: RemoteRoute): GitSetting[] => {
    const spellings = spellingsOf(route.url);
    if (route.fetchesItself)
      return route.pushesItself
        ? []
        : spellings.map((url) => rewrite(url, gateway + gatewayPathOf(url), "pushInsteadOf"));
    const stem = isProxied(route) ? spellings[0] : gateway + gatewayPathOf(spellings[0]);
    const own = spellings.flatMap((url) =>
      isProxied(route) ? byProxy(url, gateway, pin) : [rewrite(url, gateway + gatewayPathOf(url))],
    );
    return [...own, ...sshForms(route).map((form) => rewrite(form, stem))];
  };
  return [
    ["http", `${gateway}/`, "proxy", ""],
    // Git-lfs would otherwise note in `.git/config` that the gateway has no locks.
    ["lfs", `${gateway}/`, "locksverify", "false"],
    // Git before 2.36 knows no `hasconfig`.
    ...routes
      .slice(0, 1)
      .filter(isProxied)
      .map(({ url }) => lfsEndpoint(`gitdir:${WORKSPACE_DIR}/.git`, url, gateway)),
    // Before the exceptions, since of two rewrites of one prefix git takes the first.
    ...routes.flatMap(settingsFor),
    ...routes.filter((route) => !isProxied(route)).flatMap(exceptions),
  ];
}
