/** Node frames each side's body by `transfer-encoding` and `content-length`, so those two are not among them. */
export const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|expect|host)$/i;
