// Apart from egress.ts, which the guest loads, and so must not bring zod.
import { z } from "zod";
import { readEgressEntry } from "./egress.js";

export const egressListSchema = z
  .array(
    z
      .string()
      .max(300, { abort: true })
      .superRefine((text, context) => {
        const entry = readEgressEntry(text);
        if (typeof entry === "string")
          context.addIssue({ code: "custom", message: `${JSON.stringify(text)} ${entry}` });
      }),
  )
  .max(1000);
