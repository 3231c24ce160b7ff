import type { ExecutionContext, INestApplication, ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Queuety, QueuetyModule } from 'queuety';
import { QueuetyDashboardModule, type QueuetyDashboardOptions } from 'queuety/dashboard';
import { onTestFinished } from 'vitest';
import { serveDashboard } from '../../libs/queuety/src/dashboard/standalone.js';
import { ENGINE } from '../../libs/queuety/src/nest/tokens.js';
import { boot } from '../support/app.js';

export const ADAPTERS = { Express: ExpressAdapter, Fastify: FastifyAdapter };
export const AS_THE_PAGE = { 'x-queuety-dashboard': '1' };

export const requestOf = (context: ExecutionContext) => context.switchToHttp().getRequest();

/** A listening Nest app with the dashboard in it. `prepare` does what an app's main.ts would. */
export async function mount(
  platform: string,
  options: QueuetyDashboardOptions,
  {
    prepare,
    database = 'sqlite::memory:',
    ...module
  }: { prepare?: (app: INestApplication) => void; database?: string } & Pick<
    ModuleMetadata,
    'controllers'
  > = {},
) {
  const imports = [QueuetyModule.forRoot({ database }), QueuetyDashboardModule.forRoot(options)];
  const app = await NestFactory.create({ module: class {}, imports, ...module }, new ADAPTERS[platform](), {
    logger: false,
    abortOnError: false,
    forceCloseConnections: true,
  });
  onTestFinished(() => app.close());
  prepare?.(app);
  await app.listen(0, '127.0.0.1');
  return { app, origin: await app.getUrl(), queuety: app.get(Queuety) };
}

/** An app with a dashboard of its own. `view` and `act` call its API as the page does. */
export async function bootDashboard(...args: Parameters<typeof boot>) {
  const booted = await boot(...args);
  const engine = booted.app.get(ENGINE);
  const server = await serveDashboard(engine, { port: 0 });
  onTestFinished(server.close);

  async function call(method: string, name: string, { data, ...params }: { data?: string } = {}) {
    const url = Object.assign(new URL(server.url), { pathname: `/api/${name}` });
    for (const [key, value] of Object.entries(params)) url.searchParams.set(key, value);
    const response = await fetch(url, { method, headers: AS_THE_PAGE, body: data });
    return { status: response.status, ...((await response.json()) as any) };
  }
  const view = async (name: string, params?: object) => (await call('GET', name, params)).data;
  const act = (name: string, params?: object) => call('POST', name, params);
  return { ...booted, engine, server, call, view, act };
}

export const jobsOf = (handler: string, count: number, item: (index: number) => object = () => ({})) =>
  Array.from({ length: count }, (_, index) => ({ handler, payload: index, ...item(index) }));

export function fail(message: string): never {
  throw new Error(message);
}
