import {
  AppWindow,
  ChartColumn,
  FileCode,
  FileDiff,
  Hourglass,
  type LucideIcon,
  MessageCircleQuestion,
  ShieldQuestion,
} from "lucide-react";
import type { ReactNode } from "react";
import { Button } from "../ui/buttons.js";
import { LIVE_PAGE_PROMPT } from "./live-page-prompt.js";

const CHART = {
  chart_type: "bar-stacked",
  title: "Builds by day (made-up figures)",
  data: [14, 22, 19, 27, 16].map((passed, at) => ({
    day: ["Mon", "Tue", "Wed", "Thu", "Fri"][at],
    passed,
    failed: [3, 5, 1, 4, 2][at],
  })),
  config: { passed: "Passed", failed: "Failed" },
  x_key: "day",
};

type Prompt = [title: string, icon: LucideIcon, lines: string[]];

const WITH_SANDBOX: Prompt[] = [["Build a live page", AppWindow, LIVE_PAGE_PROMPT]];

/** The scripted model goes by a line's first sign: "$" runs, "@" calls a tool, "?" asks, "~" reasons, "#" lists to-dos. */
const PROMPTS: Prompt[] = [
  [
    "Write files",
    FileCode,
    [
      "Start a small project, and run it.",
      `$ mkdir -p src && printf '%s\\n' 'export function greet(name) {' '  return "Hello, " + name;' '}' '' 'console.log(greet("world"));' > src/greet.mjs && echo '# Greeter' > README.md && echo "Wrote 2 files"`,
      "$ node src/greet.mjs",
    ],
  ],
  [
    "Change one",
    FileDiff,
    [
      "Change the greeting, to see a turn's diff.",
      "$ test -f src/greet.mjs && sed -i 's/Hello/Good morning/' src/greet.mjs && node src/greet.mjs; date >> CHANGES.txt",
    ],
  ],
  ["Draw a chart", ChartColumn, ["Chart this week's builds.", `@ create_chart ${JSON.stringify(CHART)}`]],
  [
    "Ask me first",
    ShieldQuestion,
    ["Run a command that waits for my approval.", "$ echo 'Released' | tee RELEASE.txt # ask first"],
  ],
  [
    "Ask a question",
    MessageCircleQuestion,
    [
      "Think aloud, keep a to-do list, and ask me something.",
      "~ The database is not mine to choose, so I will ask.",
      "# Choose a database; Write it down",
      "? Which database should it use | Postgres | SQLite",
      "$ echo 'A database was chosen' | tee NOTES.txt",
    ],
  ],
  [
    "Take a while",
    Hourglass,
    [
      "Take a while, so that I can steer it, queue a message, reload, or stop the turn.",
      "$ echo 'Half done' | tee slow.txt",
      "$ for n in 1 2 3 4 5; do sleep 5; done; echo 'Done' | tee slow.txt",
    ],
  ],
];

export function suggestions(fill: (text: string) => void, isSandboxed: boolean): ReactNode {
  return (
    <div className="suggestions">
      {[...(isSandboxed ? WITH_SANDBOX : []), ...PROMPTS].map(([title, icon, lines]) => (
        <Button key={title} icon={icon} onClick={() => fill(lines.join("\n"))}>
          {title}
        </Button>
      ))}
    </div>
  );
}
