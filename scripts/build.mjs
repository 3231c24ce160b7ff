// Builds the package twice: Nest 12 needs ESM, and Jest in a Nest 11 project needs CommonJS.
// An install from a git URL runs this too, so it leaves checking the types to `npm run typecheck`.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const tsc = createRequire(import.meta.url).resolve('typescript/bin/tsc');

const OUTPUTS = ['dist/esm', 'dist/cjs'];
const FINGERPRINT_FILE = 'dist/fingerprint';

const filesIn = (folder) =>
  existsSync(folder)
    ? readdirSync(folder, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map((entry) => join(entry.parentPath, entry.name))
    : [];

/** A hash of everything that the build reads and writes, so a changed source and a changed output both cause a build. */
function fingerprint() {
  const settings = ['package.json', 'package-lock.json', 'tsconfig.json'].filter(existsSync);
  const folders = ['scripts', 'libs/queuety', 'libs/dashboard-ui', ...OUTPUTS];
  const hash = createHash('sha256');
  for (const file of [...settings, ...folders.flatMap(filesIn)].sort())
    hash.update(`\0${file}\0`).update(readFileSync(file));
  return hash.digest('hex');
}

async function compile(project) {
  const compiler = spawn(process.execPath, [tsc, '--noCheck', '--project', project], {
    stdio: 'inherit',
  });
  const [code] = await once(compiler, 'exit');
  return code === 0;
}

/**
 * TypeScript turns `import('pg').catch(...)` into a `require('pg')` in a callback, which hides from a bundler that the
 * package is optional. Bundlers accept a missing package when its `require` is directly inside a `try`.
 */
function markOptionalRequires(file) {
  const code = readFileSync(file, 'utf8');
  const marked = code.replaceAll(
    /\(\) => (__importStar\(require\('[^']+'\)\))/g,
    '() => { try { return $1; } catch (error) { return Promise.reject(error); } }',
  );
  if (marked !== code) writeFileSync(file, marked);
}

async function build() {
  await import('./bundle-dashboard.mjs');
  for (const folder of OUTPUTS) rmSync(folder, { recursive: true, force: true });
  const compiled = await Promise.all(
    ['lib', 'cjs'].map((name) => compile(`libs/queuety/tsconfig.${name}.json`)),
  );
  if (compiled.includes(false)) process.exit(1);
  filesIn('dist/cjs').forEach(markOptionalRequires);
  writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
  chmodSync('dist/esm/cli/main.js', 0o755);
  writeFileSync(FINGERPRINT_FILE, fingerprint());
}

if (!existsSync(FINGERPRINT_FILE) || readFileSync(FINGERPRINT_FILE, 'utf8') !== fingerprint()) await build();
