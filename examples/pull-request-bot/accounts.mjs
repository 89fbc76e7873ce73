// The made-up tenants. Ada and Bob are colleagues, and Eve is not.
export const ACCOUNTS = {
  ada: { gitToken: "canary-git-ada-5e1c07", npmToken: "canary-npm-ada-93b2d4", organisation: "acme" },
  bob: { gitToken: "canary-git-bob-a84f60", npmToken: "canary-npm-bob-17c9e5", organisation: "acme" },
  eve: { gitToken: "canary-git-eve-d2073b", npmToken: "canary-npm-eve-6f48a1" },
};
