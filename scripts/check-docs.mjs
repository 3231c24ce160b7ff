// Compiles every ```ts block of the docs as a file of its own, and follows every relative link.
//
//   node scripts/check-docs.mjs [PAGE...]     PAGE is a path, such as docs/tutorial.md
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import ts from 'typescript';

const FENCED_BLOCK = /^ *```(\w*).*\n([^]*?)^ *```$/gm;
const LINK = /\]\(([^)\s]+)[^)]*\)/g;

const PAGES = execFileSync('git', ['ls-files', '--cached', '--others', '--exclude-standard', '*.md'], {
  encoding: 'utf8',
})
  .split('\n')
  .filter((page) => existsSync(page));

const lineAt = (text, index) => text.slice(0, index).split('\n').length;
const blank = (text) => text.replace(/[^\n]/g, ' ');
const read = (page) => readFileSync(page, 'utf8').replaceAll('\r\n', '\n');

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page) {
  const prose = read(page).replace(FENCED_BLOCK, '');
  return [...prose.matchAll(/^#+ +(.+)$/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, '')
      .replaceAll(' ', '-'),
  );
}

function brokenLinks(page) {
  const prose = read(page)
    .replace(FENCED_BLOCK, blank)
    .replace(/`[^`\n]*`/g, blank);
  return [...prose.matchAll(LINK)]
    .filter(([, link]) => !URL.canParse(link))
    .filter(([, link]) => {
      const [path, anchor] = decodeURI(link).split('#');
      const target = path ? join(dirname(page), path) : page;
      return !existsSync(target) || (anchor && target.endsWith('.md') && !anchorsOf(target).includes(anchor));
    })
    .map((match) => `${page}:${lineAt(prose, match.index)}: the link to ${match[1]} leads nowhere`);
}

function blocksOf(page) {
  const text = read(page);
  return [...text.matchAll(FENCED_BLOCK)]
    .filter(([, language]) => language === 'ts' || language === 'typescript')
    .map((match) => ({ page, firstLine: lineAt(text, match.index) + 1, code: match[2] }));
}

/** A block that starts with a comment such as `// src/order.ts` can be imported as './order.js' by the page's other blocks. */
function pathOf({ page, firstLine, code }) {
  return resolve(page, /^\/\/ (\S+\.ts)\n/.exec(code)?.[1] ?? `line-${firstLine}.ts`);
}

function typeErrors(blocks) {
  const files = new Map(blocks.map((block) => [pathOf(block), block]));
  if (files.size < blocks.length) throw new Error('Two blocks of one page name the same file.');
  const { config } = ts.readConfigFile('tsconfig.json', ts.sys.readFile);
  const options = {
    ...ts.parseJsonConfigFileContent(config, ts.sys, process.cwd()).options,
    // As in a new Nest project: strict, without this repository's further checks.
    isolatedModules: true,
    moduleDetection: ts.ModuleDetectionKind.Force,
    noImplicitOverride: false,
    noUncheckedIndexedAccess: false,
    noUnusedLocals: false,
    noUnusedParameters: false,
  };
  const host = ts.createCompilerHost(options);
  host.readFile = (path) => files.get(resolve(path))?.code ?? ts.sys.readFile(path);
  host.fileExists = (path) => files.has(resolve(path)) || ts.sys.fileExists(path);
  delete host.directoryExists;
  const program = ts.createProgram([...files.keys()], options, host);

  return [...files].flatMap(([path, { page, firstLine }]) => {
    const file = program.getSourceFile(path);
    return [...program.getSyntacticDiagnostics(file), ...program.getSemanticDiagnostics(file)].map(
      ({ start, messageText }) =>
        `${page}:${firstLine + file.getLineAndCharacterOfPosition(start).line}: ` +
        ts.flattenDiagnosticMessageText(messageText, '\n'),
    );
  });
}

const pages = process.argv.length > 2 ? process.argv.slice(2) : PAGES;
const missing = pages.find((page) => !existsSync(page));
if (missing) {
  console.error(`There is no page at ${missing}. Give a path, such as docs/tutorial.md.`);
  process.exit(2);
}
const blocks = pages.flatMap(blocksOf);
const problems = [...typeErrors(blocks), ...pages.flatMap(brokenLinks)];

for (const problem of problems) console.error(problem);
console.log(`${pages.length} pages, ${blocks.length} TypeScript blocks, ${problems.length} problems`);
if (problems.length > 0) process.exitCode = 1;
