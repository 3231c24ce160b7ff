import { Job, QueuetyJob } from 'queuety';
import { expect, it } from 'vitest';
import { boot } from '../support/app.js';
import { onSqlite } from '../support/engines.js';

onSqlite('the key of a job class that is dispatched by name', (database) => {
  let count = 0;
  /** The job's result is the key that it ran under. */
  async function run(body: string, payload: object, base = '') {
    const source = `class Base extends Job { ${base} }
      return class extends Base { handle() { return this.orderedBy ?? 'no key'; } ${body} }`;
    const name = `Keyed${count++}`;
    QueuetyJob(name)(new Function('Job', source)(Job));
    const { queuety } = await boot(database, { maxAttempts: 1 });
    const id = await queuety.dispatch(name, payload);
    await queuety.flush();
    return queuety.find(id);
  }
  const taking = (parameters: string, statements: string) =>
    `constructor(${parameters}) { super(); ${statements}; }`;

  it.each([
    ...['xNaNy', 'NaN', 'undefined', '<argument 1>'].map((id) => [
      taking('id', "this.id = id; this.orderedBy = 'k-' + id"),
      { id },
      `k-${id}`,
    ]),
    [taking('id', 'this.id = id; this.orderedBy = id.toLowerCase()'), { id: 'UNDEFINED' }, 'undefined'],
    [taking('id', 'this.id = id; this.orderedBy = btoa(id)'), { id: '5£@' }, 'NaNA'],
    [taking('id', "this.id = String(id); this.orderedBy = 'k-' + id"), { id: 'NaN', other: 1 }, 'k-NaN'],
    [taking('dto', 'this.id = dto.id; this.orderedBy = dto.id'), { id: 'NaN' }, 'NaN'],
    [taking('dto', 'Object.assign(this, dto); this.orderedBy = dto.id'), { id: 'NaN' }, 'NaN'],
    [taking('user', 'this.user = user; this.orderedBy = user.id'), { user: { id: 'NaN' } }, 'NaN'],
    [taking("id, zone = 'eu'", 'this.id = id; this.orderedBy = id + zone'), { id: 'NaN' }, 'NaNeu'],
    [
      taking('id, o = {}', "this.id = id; this.orderedBy = id; this.queue = o.queue ?? 'a'"),
      { id: 'NaN' },
      'NaN',
    ],
    [
      taking('id, org', "this.id = id; this.org = org; this.orderedBy = 'k-' + (org ?? id)"),
      { id: 'NaN' },
      'k-NaN',
    ],
    [taking('org', "this.org = org; this.orderedBy = org ?? 'undefined-org'"), {}, 'undefined-org'],
    [taking('a, b', 'this.a = a; this.b = b; this.orderedBy = a + b'), { b: 'y', a: 'x' }, 'xy'],
    [taking("zone = 'eu'", 'this.zone = zone; this.orderedBy = zone'), { zone: 'us' }, 'us'],
    [taking("id, zone = 'eu'", 'this.id = id; this.orderedBy = zone'), { id: 1 }, 'eu'],
    [
      taking("id, { org = 'none' } = {}", 'this.id = id; this.org = org; this.orderedBy = org'),
      { id: 1, org: 'acme' },
      'acme',
    ],
    ["days = 30; orderedBy = 'sweep';", { days: 7 }, 'sweep'],
    [
      taking('user', 'this.email = user.email; this.org = user.name; } get orderedBy() { return this.org'),
      { email: 'x', org: 'acme' },
      'acme',
    ],
    ["orderedBy = 'undefined-rows';", {}, 'undefined-rows'],
    ["get orderedBy() { return 'k-' + this.id; }", { id: 'NaN' }, 'k-NaN'],
    ["orderedBy = (payload) => 'k-' + payload.id;", { id: 'NaN' }, 'k-NaN'],
    [taking('id', 'this.id = id; this.orderedBy = id'), {}, 'no key'],
    [taking('dto', 'this.id = dto.id; this.orderedBy = dto.id'), {}, 'no key'],
    [taking('o = {}', "if (o.id) this.id = o.id; this.orderedBy = o.id ?? 'all'"), { id: 'a' }, 'a'],
    [
      taking('id, o = {}', "this.id = id; this.force = o.force ?? false; this.orderedBy = 'all'"),
      { id: 1, force: true },
      'all',
    ],
    [
      taking('id, o = {}', 'this.id = id; this.org = o.org; } get orderedBy() { return this.org'),
      { id: 1, org: 'acme' },
      'acme',
    ],
  ])('with %s and %j is %s', async (body, payload, result) => {
    expect(await run(body as string, payload as object)).toMatchObject({ status: 'completed', result });
  });

  it.each([
    [taking('id, tenant', 'this.id = id; this.orderedBy = tenant'), { id: 1 }],
    [taking('id, tenant', 'this.id = id; this.orderedBy = () => tenant'), { id: 1 }],
    [taking('id, tenant', 'this.id = id; this.orderedBy = `${id}-${tenant}`'), { id: 'NaN' }],
    [taking('id, tenant', 'this.id = id; this.orderedBy = btoa(tenant)'), { id: 1 }],
    [taking('id, tenant', "this.id = id; this.orderedBy = 'shard-' + (tenant % 4)"), { id: 1 }],
    [taking('id, user', "this.id = id; this.orderedBy = 'k-' + user?.plan"), { id: 1 }],
    [taking('id, isVip', "this.id = id; this.queue = isVip ? 'fast' : 'slow'"), { id: 1 }],
    [taking('user', 'this.email = user.email; this.orderedBy = user.id'), { email: 'x' }],
    [taking('user', "this.orderedBy = 'k-' + user.plan"), { id: 1 }],
    [taking('tenant', "this.orderedBy = 'k-' + tenant"), { note: 'x' }],
    [taking('tenant', "this.tenant = tenant; this.orderedBy = 'k-' + tenant"), {}],
    [taking('tenant', "this.tenant = tenant; this.orderedBy = 'k-' + tenant"), { tenat: 'a' }],
    [`orderedBy = 'all'; ${taking('user', 'this.email = user.profile.email')}`, { email: 'x' }],
    [taking('user', 'this.email = user.profile.email; this.tries = 1'), { email: 'x' }],
    [`result; ${taking('id, zone', 'this.id = id; this.queue = zone')}`, { id: 1 }],
    [taking('id, zone', "this.id = id; this.status = 'new'; this.queue = zone"), { id: 1, status: 'new' }],
    [taking("zone = 'eu'", 'this.zone = zone.slice(1); this.queue = zone'), { zone: 'us' }],
    [taking('id, org', "this.id = id; this.org = org; this.orderedBy = id + '-' + org"), { id: 'undefined' }],
    [
      taking('id, n', "this.id = id; this.n = n; this.orderedBy = 'k-' + (n % 4)"),
      { id: 1, tags: ['xNaNy'] },
    ],
    [
      taking('id, o = {}', "this.id = id; this.orgId = o.org ?? 'none'; this.orderedBy = this.orgId"),
      { id: 1, orgId: 'acme' },
    ],
    [
      taking('dto, o = {}', "this.id = dto.id; this.mode = o.mode; this.queue = o.mode === 'a' ? 'a' : 'b'"),
      { id: 1, mode: 'a' },
    ],
  ])('cannot be known with %s and %j, so the dispatch is refused with the fix', async (body, payload) => {
    await expect(run(body, payload)).rejects.toThrow(/cannot be known.*into @QueuetyJob\(name, config\)/);
  });

  it('may contain "NaN" beside a BigInt in the payload', async () => {
    const body = taking('id, n', "this.id = id; this.n = n; this.orderedBy = id + '-' + n");
    expect(await run(body, { id: 'xNaNy', n: 5n })).toMatchObject({ result: 'xNaNy-5' });
  });

  it('follows the same rules with an inherited constructor', async () => {
    const base = taking('id, tenant', 'this.id = id; this.orderedBy = tenant');
    await expect(run('', { id: 1 }, base)).rejects.toThrow('setting properties (orderedBy)');
  });
});
