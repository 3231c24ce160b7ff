import { AS_THE_PAGE, fail, mount, requestOf } from './support.js';
import { boot, handler } from '../support/app.js';

export const EVERYTHING = ['view', 'payloads', 'retry', 'edit', 'cancel', 'delete', 'configure'];

/** It is in all user data, and in nothing else. It has no digit, which an error group would replace. */
export const MARKER = 'zebrafish';

/** A dashboard in an app whose guard takes the user from a header. `as` calls its API with those permissions. */
export async function mountWithRoles(database, { platform = 'Express', ...options } = {}) {
  const guard = {
    canActivate(context) {
      const request = requestOf(context);
      return (request.user = JSON.parse(request.headers['x-user'] ?? 'null')) !== null;
    },
  };
  const authorize = async ({ user }) => user;
  const mounted = await mount(
    platform,
    { guards: [guard], authorize, ...options },
    { database: database.url },
  );
  const as =
    (can: string[], name = 'ada') =>
    async (method: string, route: string, params = {}) => {
      const response = await fetch(`${mounted.origin}/queuety/api/${route}?${new URLSearchParams(params)}`, {
        method,
        headers: { ...AS_THE_PAGE, 'x-user': JSON.stringify({ name, can }) },
      });
      const text = await response.text();
      return { status: response.status, text, ...JSON.parse(text) };
    };
  return { ...mounted, as };
}

/** Makes jobs with the marker in every kind of user data. */
export async function bootMarked(database) {
  const error = () => Object.assign(new Error(`no ${MARKER}`), { name: `${MARKER}Error` });
  const providers = [
    handler('done', async (_payload, context) => {
      context.log(MARKER);
      await context.progress({ at: MARKER });
      await context.emit(MARKER);
      await context.step('load', () => MARKER);
      await context.step('risk', () => Promise.reject(error())).catch(() => {});
      await context.waitFor('approval');
      return MARKER;
    }),
    handler('failing', () => fail(MARKER), { maxAttempts: 1 }),
    handler('metered', () => {}, { rateLimit: { max: 1, window: '1h', key: () => MARKER } }),
    handler('waiting', (_payload, context) => context.waitFor('approval')),
  ];
  const booted = await boot(database, { providers });
  const { queuety } = booted;
  const dispatch = (name: string) =>
    queuety
      .dispatch(name, { [MARKER]: MARKER })
      .withTags(MARKER)
      .withMetadata({ user: MARKER })
      .withHeaders({ note: MARKER });
  const done = await dispatch('done').unique(MARKER);
  await queuety.send(done, 'approval', MARKER);
  const buried = await dispatch('failing');
  await dispatch('metered');
  await dispatch('metered');
  const waiting = await dispatch('waiting').orderedBy(MARKER);
  await dispatch('waiting').orderedBy(MARKER);
  await dispatch('metered').concurrencyGroup(MARKER, 1);
  const items = [1, 2].map(() => ({ handler: 'failing', payload: MARKER }));
  await queuety.chain(items).dispatch();
  await queuety.flush();
  await queuety.rateLimiter().register(MARKER, 1, '1h');
  const batch = await queuety.createBatch(items).dispatch();
  await queuety.schedule('nightly', { handler: 'done', every: '1d', payload: MARKER, tags: [MARKER] });
  return { ...booted, done, buried, waiting, batch };
}
