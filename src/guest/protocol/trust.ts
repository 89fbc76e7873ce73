/** The certificate of the authority that the host has made for this computer. */
export interface TrustCall {
  certificate: string;
}
