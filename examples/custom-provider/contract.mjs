import { test } from "node:test";
import { testProvider } from "turnhold/testing";
import { BubblewrapSandbox } from "./bubblewrap-sandbox.mjs";

testProvider(() => new BubblewrapSandbox(), test);
