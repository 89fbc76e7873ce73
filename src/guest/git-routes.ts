import { gatewayPathOf, type RemoteRoute, type RemotesCall, spellingsOf } from "./protocol/remotes.js";

export type GitSetting = [section: string, name: string, key: string, value: string];

/** What can follow in a repository's name. */
const NAME_CHARACTERS = [..."abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."];

const rewrite = (from: string, to: string, key = "insteadOf"): GitSetting => ["url", to, key, from];

/** Git rewrites by the longest prefix, so a rewrite to itself leaves `app-other`, or a push, as it is. */
function exceptions({ url, hasOwnWay, pushesItself }: RemoteRoute): GitSetting[] {
  const spellings = spellingsOf(url);
  const others = hasOwnWay ? spellings.flatMap((spelling) => NAME_CHARACTERS.map((next) => spelling + next)) : [];
  const pushes = pushesItself ? [rewrite(spellings[0], spellings[0], "pushInsteadOf")] : [];
  return [...others.map((prefix) => rewrite(prefix, prefix)), ...pushes];
}

/** What has git send its requests for these repositories to the gateway. */
export function routeSettings({ routes }: RemotesCall, gatewayPort: number): GitSetting[] {
  const gateway = `http://127.0.0.1:${gatewayPort}`;
  const spellings = routes.flatMap(({ url }) => spellingsOf(url));
  return [
    ["http", `${gateway}/`, "proxy", ""],
    // Before the exceptions, since of two rewrites of one prefix git takes the first.
    ...spellings.map((spelling) => rewrite(spelling, gateway + gatewayPathOf(spelling))),
    ...routes.flatMap(exceptions),
  ];
}
