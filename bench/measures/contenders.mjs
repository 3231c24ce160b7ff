// `name` is for `--on`. `share` is the part of a large backlog that a slower contender gets, so that its round takes seconds.
const queuety = (server, label) => ({ name: server, label: `Queuety ${label}`, product: 'queuety', server });
const peer = (name, label, product, server, more) => ({
  name,
  label,
  product,
  server,
  isPeer: true,
  ...more,
});

export const POSTGRES = queuety('postgres', 'on PostgreSQL');
export const MARIADB = queuety('mariadb', 'on MariaDB');
export const MYSQL = queuety('mysql', 'on MySQL');
export const PGBOUNCER = queuety('pgbouncer', 'behind PgBouncer');

export const withHistory = (contender) => ({
  ...contender,
  name: `${contender.name}-history`,
  label: `${contender.label}, with a history`,
  hasHistory: true,
});

export const withUndo = (contender) => ({
  ...contender,
  name: `${contender.name}-undo`,
  label: `${contender.label}, with an undo`,
  hasUndo: true,
});

export const GRAPHILE = peer('graphile', 'Graphile Worker', 'graphile', 'postgres', { share: 0.1 });
export const BATCHED_GRAPHILE = peer('graphile-batched', 'Graphile Worker, batched', 'graphile', 'postgres', {
  tuning: { maxPoolSize: 25, localQueue: { size: 500 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 },
});
export const BULLMQ_POSTGRES = peer('bullmq-postgres', 'BullMQ on PostgreSQL', 'bullmq', 'postgres', {
  share: 0.1,
});
export const BULLMQ_REDIS = peer('bullmq-redis', 'BullMQ on Redis', 'bullmq', 'redis');
export const PG_BOSS = peer('pg-boss', 'pg-boss', 'pg-boss', 'postgres');
export const DBOS = peer('dbos', 'DBOS Transact', 'dbos', 'postgres', { share: 0.2, hasNoQueue: true });
