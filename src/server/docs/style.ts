export const STYLE = `
:root { color-scheme: light dark; --soft: #5d6675; --line: #dfe3ea; --link: #1f5fd0; --panel: #f6f7f9 }
@media (prefers-color-scheme: dark) { :root { --soft: #9aa3b2; --line: #30353f; --link: #82b1ff; --panel: #1a1d23 } }
* { box-sizing: border-box }
body { margin: 0; display: flex; font: 15px/1.5 system-ui, sans-serif }
nav { position: sticky; top: 0; flex: 0 0 17rem; height: 100vh; overflow: auto; padding: .5rem 1.25rem 2rem;
  background: var(--panel); border-right: 1px solid var(--line); font-size: 14px }
nav > a { display: block; padding: .1rem 0; color: inherit }
main { flex: 1; min-width: 0; max-width: 64rem; padding: 1rem 2rem 4rem }
a { color: var(--link); text-decoration: none }
a:hover { text-decoration: underline }
h2 { margin-top: 2.5rem }
h3 { margin: 0; display: flex; flex-wrap: wrap; justify-content: space-between; align-items: baseline }
h4 { margin: 1rem 0 .25rem; color: var(--soft); font-size: 12px; letter-spacing: .05em; text-transform: uppercase }
p { margin: .5rem 0 }
small { color: var(--soft); font-size: 12px; font-weight: 400 }
code { font: 13px/1.5 ui-monospace, monospace; overflow-wrap: anywhere }
.type { color: var(--soft) }
section { margin: 1rem 0; padding: 1rem 1.25rem; border: 1px solid var(--line); border-radius: 8px; scroll-margin: 1rem }
section:target { border-color: var(--link) }
table { width: 100%; border-collapse: collapse; table-layout: fixed; font-size: 14px }
td { padding: .3rem .75rem .3rem 0; border-top: 1px solid var(--line); vertical-align: top }
td:nth-child(-n + 2) { width: 29% }
.method { padding: .15rem .45rem; border-radius: 4px; background: #1f5fd0; color: #fff; font-size: 12px; text-transform: uppercase }
.post { background: #15703c }
.patch { background: #8a5a00 }
.delete { background: #b3261e }
@media (max-width: 50rem) { nav { display: none } main { padding: 1rem } }
`;
