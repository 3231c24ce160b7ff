import { execFile } from 'node:child_process';
import { cpSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import manifest from '../../package.json' with { type: 'json' };

const checkout = fileURLToPath(new URL('../..', import.meta.url));
const QUIETLY = ['--no-audit', '--no-fund', '--prefer-offline'];
export const GIT_URL = `git+${pathToFileURL(checkout).href.replace(/\/$/, '')}`;

export const nest = (version: string, parts = ['common', 'core', 'platform-express']) =>
  Object.fromEntries(parts.map((part) => [`@nestjs/${part}`, version]));

const oldestPeers = Object.fromEntries(
  Object.entries(manifest.peerDependencies)
    .filter(([name]) => !['@opentelemetry/api', '@nestjs/bullmq', 'bullmq'].includes(name))
    .map(([name, range]) => [name, /[\d.]+/.exec(range)![0]]),
);

/** Peers that a project does not list are left for npm to add. */
export const PROJECTS = [
  {
    title: 'a Nest 12 ESM app with TypeORM 1 and only pg',
    type: 'module',
    module: 'nodenext',
    dependencies: { ...nest('12'), typeorm: '1', pg: '8', typescript: '6.0' },
  },
  {
    title: 'a Nest 11 CommonJS app with TypeORM 0.3 and only mysql2',
    type: 'commonjs',
    module: 'nodenext',
    dependencies: {
      ...nest('11'),
      ...nest('11', ['testing']),
      typeorm: '0.3',
      mysql2: '3',
      typescript: '5',
      jest: '30',
      'ts-jest': '29',
      '@types/jest': '30',
    },
  },
  {
    title: 'an app with the oldest peers allowed, whose compiler ignores "exports"',
    type: 'commonjs',
    module: 'commonjs',
    dependencies: { ...nest(oldestPeers['@nestjs/core']), ...oldestPeers, typescript: '5.7' },
  },
];

export function run(cwd: string, [command, ...args]: string[], env = {}) {
  return promisify(execFile)(command, args, { cwd, env: { ...process.env, NO_COLOR: '1', ...env } });
}

/** npm builds first, which does nothing when `dist/` is up to date. */
export async function pack(folder: string): Promise<string> {
  await run(checkout, ['npm', 'pack', '--pack-destination', folder]);
  return join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.tgz'))!,
  );
}

export async function install(folder: string, tarball: string, { type, module, dependencies, app = 'app' }) {
  const write = (name: string, value: object) => writeFileSync(join(folder, name), JSON.stringify(value));
  cpSync(new URL(app, import.meta.url), join(folder, 'src'), { recursive: true });
  write('package.json', {
    type,
    dependencies: { ...dependencies, '@types/node': '20', queuety: `file:${tarball}` },
    jest: { rootDir: 'src', transform: { '\\.ts$': 'ts-jest' }, testTimeout: 60_000 },
  });
  write('tsconfig.json', {
    compilerOptions: {
      module,
      target: 'es2023',
      rootDir: 'src',
      outDir: 'dist',
      types: 'jest' in dependencies ? ['node', 'jest'] : ['node'],
      strict: true,
      declaration: true,
      isolatedModules: true,
      // BullMQ's own declarations name its optional peers.
      skipLibCheck: 'bullmq' in dependencies,
      experimentalDecorators: true,
      emitDecoratorMetadata: true,
    },
    exclude: 'jest' in dependencies ? [] : ['src/*.spec.ts'],
    include: ['src'],
  });

  await run(folder, ['npm', 'install', '--ignore-scripts', '--strict-peer-deps', ...QUIETLY]);
}

/** Installs an ESM app with no database driver. Install scripts do run, but nothing can be compiled. */
export async function installWithoutCompiler(folder: string, queuety: string) {
  mkdirSync(folder);
  const project = {
    type: 'module',
    dependencies: { queuety, ...nest('12') },
    allowScripts: manifest.allowScripts,
  };
  writeFileSync(join(folder, 'package.json'), JSON.stringify(project));
  await run(folder, ['npm', 'install', ...QUIETLY], { NODE_GYP_FORCE_PYTHON: join(folder, 'no-python') });
}

/** Installs a release of Node from npm, and returns the path of its program. */
export async function installNode(folder: string, major: number): Promise<string> {
  mkdirSync(folder);
  const project = { dependencies: { node: String(major) }, allowScripts: { node: true } };
  writeFileSync(join(folder, 'package.json'), JSON.stringify(project));
  await run(folder, ['npm', 'install', ...QUIETLY]);
  return join(folder, 'node_modules/node/bin/node');
}

/** Bundles the compiled app. Only the optional packages of Nest itself are marked as external. */
export async function bundle(folder: string, type: string, outfile: string) {
  const withRequire = `import { createRequire as requireFrom } from 'node:module'; const require = requireFrom(import.meta.url);`;
  await build({
    entryPoints: [join(folder, 'dist/main.js')],
    outfile,
    bundle: true,
    minify: true,
    keepNames: true,
    platform: 'node',
    logLevel: 'silent',
    external: ['@nestjs/microservices', '@nestjs/websockets', 'class-transformer', 'class-validator'],
    ...(type === 'module' ? { format: 'esm', banner: { js: withRequire } } : { format: 'cjs' }),
  });
}
