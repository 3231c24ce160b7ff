import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { DynamicModule } from '@nestjs/common';
import { MODULE_METADATA } from '@nestjs/common/constants.js';
import { didYouMean } from '../../core/checks.js';
import { distinct } from '../../core/collections.js';
import { InvalidInputException } from '../../core/exceptions.js';
import { describeThrown } from '../../core/job-error.js';
import type { AppModule } from '../../nest/host-app.js';

const EXAMPLE = 'such as dist/app.module.js';

/** Loads `FILE` or `FILE#Export`, as ESM or CommonJS, and gives the Nest module that it stands for. */
export async function loadAppModule(reference: string): Promise<AppModule> {
  const [, file = reference, name] = /^(.+)#([\w$]+)$/s.exec(reference) ?? [];
  const exported = await importFile(file);
  // What CommonJS exports arrives as the default, and only some of it by name as well.
  const modules = new Map(
    Object.entries({ ...exported, ...(isModule(exported.default) ? {} : Object(exported.default)) }).filter(
      (entry): entry is [string, AppModule] => isModule(entry[1]),
    ),
  );
  if (modules.size === 0) {
    throw new InvalidInputException(
      `${file} exports no Nest module. Name the file of the app's root module, ${EXAMPLE}, and not its main file. ` +
        'If the build is one bundle, name the queue with --database, and run jobs with runWorker().',
    );
  }
  if (name === undefined) return rootOf(modules, file);
  const named = modules.get(name);
  if (named) return named;
  throw new InvalidInputException(
    `${file} exports no module ${name}.${didYouMean(name, [...modules.keys()])}`,
  );
}

async function importFile(file: string): Promise<Record<string, unknown>> {
  const path = locate(file);
  try {
    return (await import(pathToFileURL(path).href)) as Record<string, unknown>;
  } catch (error) {
    const { name, message, stack } = describeThrown(error);
    const advice = /\.[cm]?ts$/.test(path) ? `\nName the compiled file, ${EXAMPLE}.` : '';
    throw Object.assign(new Error(`${file} could not be loaded. ${name}: ${message}${advice}`), { stack });
  }
}

function locate(file: string): string {
  const path = resolve(file);
  try {
    return createRequire(path).resolve(path);
  } catch {
    throw new InvalidInputException(
      `There is no file ${path}. Build the app, and name its compiled root module, ${EXAMPLE}.`,
    );
  }
}

function isModule(value: unknown): value is AppModule {
  return typeof value === 'function'
    ? Object.values(MODULE_METADATA).some((key) => Reflect.hasMetadata(key, value))
    : typeof (value as Partial<DynamicModule> | undefined)?.module === 'function';
}

function importsOf(module: AppModule): unknown[] {
  return 'module' in module
    ? [module.module, ...(module.imports ?? []), ...importsOf(module.module)]
    : ((Reflect.getMetadata(MODULE_METADATA.IMPORTS, module) as unknown[] | undefined) ?? []);
}

/** The default export, or else the one module that no other imports, or else `AppModule`. */
function rootOf(modules: Map<string, AppModule>, file: string): AppModule {
  const all = distinct(modules.values());
  const imported = new Set(all.flatMap(importsOf));
  const roots = all.filter((module) => !imported.has(module));
  const root = modules.get('default') ?? (roots.length === 1 ? roots[0] : modules.get('AppModule'));
  if (root) return root;
  const names = [...modules.keys()];
  throw new InvalidInputException(
    `${file} exports several modules: ${names.join(', ')}. Choose one, as in --module ${file}#${names[0]}.`,
  );
}
