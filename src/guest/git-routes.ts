import { gatewayPathOf, type RemoteRoute, type RemotesCall, spellingsOf } from "./protocol/remotes.js";

export type GitSetting = [section: string, name: string, key: string, value: string];

/** What can follow in a repository's name. */
const NAME_CHARACTERS = [..."abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."];

function rewrites({ url, hasOwnWay, pushesItself }: RemoteRoute, gateway: string): GitSetting[] {
  return spellingsOf(url).flatMap((spelling): GitSetting[] => [
    ["url", gateway + gatewayPathOf(spelling), "insteadOf", spelling],
    // Git rewrites by the longest prefix, so these leave `app-other` as it is.
    ...(hasOwnWay ? NAME_CHARACTERS : []).map(
      (next): GitSetting => ["url", spelling + next, "insteadOf", spelling + next],
    ),
  ]).concat(pushesItself ? [["url", spellingsOf(url)[0], "pushInsteadOf", spellingsOf(url)[0]]] : []);
}

/** What has git send its requests for these repositories to the gateway. */
export function routeSettings({ routes }: RemotesCall, gatewayPort: number): GitSetting[] {
  const gateway = `http://127.0.0.1:${gatewayPort}`;
  return [["http", `${gateway}/`, "proxy", ""], ...routes.flatMap((route) => rewrites(route, gateway))];
}
