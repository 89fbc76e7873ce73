import fc from "fast-check";

// The same cases on every run, so that a change is judged by itself. TURNHOLD_TEST_SEED explores others.
fc.configureGlobal({ seed: Number(process.env.TURNHOLD_TEST_SEED ?? 1) });
