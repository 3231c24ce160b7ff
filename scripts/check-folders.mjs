// Fails if folders of the package import each other in a circle. An import of a type counts too.
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import ts from 'typescript';

const ROOT = 'libs/queuety/src';

/** For each folder: the folders that it imports, each with one import as an example. */
const imports = new Map();

/**
 * Names the two folders at the level where their paths part. So `worker/loop` to `store/claim` counts as `worker` to
 * `store`. The files of a parent count as a folder beside its subfolders, named as in `store/*`.
 */
function sidesOf(from, to) {
  const [a, b] = [from, to].map((file) => join(dirname(file), '*').split(sep));
  const parting = a.findIndex((name, at) => name !== b[at]);
  return parting < 0 ? [] : [a, b].map((names) => names.slice(0, parting + 1).join('/'));
}

for (const file of readdirSync(ROOT, { recursive: true }).filter((name) => name.endsWith('.ts'))) {
  for (const { fileName } of ts.preProcessFile(readFileSync(join(ROOT, file), 'utf8')).importedFiles) {
    const target = join(dirname(file), fileName);
    const [from, to] = fileName.startsWith('.') ? sidesOf(file, target) : [];
    if (from) imports.set(from, (imports.get(from) ?? new Map()).set(to, `${file} imports ${target}`));
  }
}

const checked = new Set();

function visit(folder, path) {
  if (path.includes(folder)) {
    const circle = [...path.slice(path.indexOf(folder)), folder];
    console.error(`These folders import each other: ${circle.join(' -> ')}`);
    circle.slice(1).forEach((to, at) => console.error(`  ${imports.get(circle[at]).get(to)}`));
    process.exitCode = 1;
  } else if (!checked.has(folder)) {
    checked.add(folder);
    for (const next of imports.get(folder)?.keys() ?? []) visit(next, [...path, folder]);
  }
}

for (const folder of imports.keys()) visit(folder, []);
