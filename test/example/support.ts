import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { build } from 'esbuild';
import ts from 'typescript';
import { afterAll, beforeAll, expect } from 'vitest';
import { eventually } from '../support/app.js';
import { start } from '../support/processes.js';

export const LOGIN = { username: 'admin', password: 'right' };
const authorization = `Basic ${btoa(`${LOGIN.username}:${LOGIN.password}`)}`;

/** Nest needs the decorators' metadata, which esbuild does not emit. */
function transpile({ path }) {
  const compilerOptions = {
    target: ts.ScriptTarget.ES2023,
    module: ts.ModuleKind.ESNext,
    experimentalDecorators: true,
    emitDecoratorMetadata: true,
  };
  return { contents: ts.transpileModule(readFileSync(path, 'utf8'), { compilerOptions }).outputText };
}

/** Compiles both apps, much faster than `nest build` does. Gives a function that starts the API as a process. */
export function useShop() {
  let folder: string;
  beforeAll(async () => {
    // Inside the repository, so that `queuety` is the built package.
    folder = mkdtempSync(resolve('dist/test-shop-'));
    await build({
      entryPoints: { api: 'apps/api/src/main.ts', worker: 'apps/worker/src/main.ts' },
      outdir: folder,
      bundle: true,
      platform: 'node',
      format: 'esm',
      keepNames: true,
      packages: 'external',
      tsconfigRaw: {},
      alias: {
        '@app/shop': './libs/shop/src/index.ts',
        '@app/shop/worker': './libs/shop/src/worker.module.ts',
      },
      plugins: [{ name: 'typescript', setup: ({ onLoad }) => onLoad({ filter: /\.ts$/ }, transpile) }],
    });
  });
  afterAll(() => rmSync(folder, { recursive: true, force: true }));

  return async ({ url, engine }) => {
    const env = {
      SHOP_DATABASE_URL: engine === 'sqlite' ? `${url}.shop` : url,
      QUEUETY_DATABASE_URL: url,
      SHOP_ADMIN_PASSWORD: LOGIN.password,
    };
    async function launch(app: string, ready: RegExp, more: object) {
      const running = start(join(folder, `${app}.js`), { env: { ...env, ...more } });
      await eventually(() => expect(running.stdout + running.stderr).toMatch(ready));
      return running;
    }
    const startApi = (PORT: string) => launch('api', /Listening on \S+\s/, { PORT });
    const api = await startApi('0');
    const origin = /Listening on (\S+)\s/.exec(api.stdout)![1];
    const request = (method: string, path: string, { body, headers }: any = {}) =>
      fetch(origin + path, {
        method,
        headers: { authorization, ...(body && { 'content-type': 'application/json' }), ...headers },
        body: JSON.stringify(body),
      });
    return {
      api,
      origin,
      request,
      json: async (method: string, path: string, body?: object): Promise<any> =>
        (await request(method, path, { body })).json(),
      startApiAgain: () => startApi(new URL(origin).port),
      startWorker: ({ wordMs = 1 } = {}) =>
        launch('worker', /Working every queue/, { SHOP_MODEL_WORD_MS: String(wordMs) }),
    };
  };
}
