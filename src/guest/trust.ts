import type { TrustCall } from "./protocol/trust.js";

export function trust(_call: TrustCall): void {}
