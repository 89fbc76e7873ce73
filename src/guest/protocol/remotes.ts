/** The repositories that git is to reach through the host. */
export interface RemotesCall {
  urls: string[];
}
