// Every table, and every column that is not an integer, must be listed here. So whoever adds one has to decide whether it
// takes users' data. If it does, program.ts must put the marker into it.

/** The program's marker must be found in each of these. */
export const WITH_USER_DATA = {
  chunks: 'items',
  controls: 'target',
  events: 'payload',
  job_groups: 'callbacks',
  jobs: 'error_group errors options payload permits progress result',
  limits: 'label target',
  logs: 'line',
  payloads: 'payload',
  results: 'items',
  schedules: 'job_options payload tags',
  steps: 'error outcome',
};

/** These hold users' data for a moment, and have tests of their own. */
export const IN_PASSING = {
  inbox: 'payload unique_key',
  revocations: 'permits',
};

/** These hold digests, Queuety's own words, or the names of handlers, queues, schedules, steps and events. */
export const WITHOUT_USER_DATA = {
  arrivals: 'handler kind queue wait_list',
  audit: 'action actor details outcome source',
  cascades: 'kind',
  control: 'installation',
  controls: 'kind name',
  duties: 'name',
  events: 'name send_key',
  expiries: '',
  handlers: 'expiry limit_terms limits name queue rate',
  hooks: 'kind target',
  inbox: 'handler priority queue run_at',
  job_groups: 'catch_class kind step_name',
  jobs: 'awaits handler queue seal unique_key wait_list',
  keys: 'digest',
  leaders: 'digest',
  limits: 'digest kind spent',
  metrics: 'handler histogram queue',
  migrations: '',
  orders: 'digest',
  replacements: '',
  reservations: 'limit_key wait_list',
  retentions: 'handler queues',
  revocations: 'order_list',
  schedules: 'fingerprint handler name overlap queue superseded timing',
  steps: 'kind name status',
  subscribers: 'event handler',
  tags: 'digest',
  total_changes: 'handler queue',
  totals: 'digest handler queue',
  wait_lists: 'digest handler kind limit_key queue',
  workers: 'host profile',
};

/** Each as `table.column`, sorted. */
export const namesIn = (...lists: Record<string, string>[]) =>
  lists
    .flatMap((list) => Object.entries(list))
    .flatMap(([table, columns]) => (columns.match(/\S+/g) ?? []).map((column) => `${table}.${column}`))
    .toSorted();
