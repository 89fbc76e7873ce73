/** Makes a computer ready for the hosts that `secrets` rules name. */
export interface TrustCall {
  /** The certificate of the authority that the host has made for this computer. */
  certificate: string;
  /** Those on the host's loopback. Programs do not ask a proxy for these, so the guest listens in their place. */
  loopback: { host: string; port: number }[];
}
