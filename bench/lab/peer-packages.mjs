import { existsSync, readFileSync } from 'node:fs';
import { command, inProject } from './commands.mjs';

const readJson = (path) => JSON.parse(readFileSync(inProject(path), 'utf8'));

export const PEER_VERSIONS = readJson('bench/package.json').dependencies;

/** Every product runs on this Node.js, whichever one runs the benchmark itself. */
export const NODE = inProject('bench/node_modules/node/bin/node');

function isInstalled([name, version]) {
  const manifest = `bench/node_modules/${name}/package.json`;
  return existsSync(inProject(manifest)) && readJson(manifest).version === version;
}

export async function installPeers() {
  if (Object.entries(PEER_VERSIONS).every(isInstalled)) return;
  console.error('Installing Node.js and the other queues into bench/node_modules');
  const folder = inProject('bench');
  await command('npm', ['ci', '--prefix', folder, '--no-audit', '--no-fund'], { cwd: folder });
}
