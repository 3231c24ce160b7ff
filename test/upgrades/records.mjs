/** Returns all that a release shows of a database, as JSON values. A fixture keeps this for later releases to match. */
export async function readRecords(queuety) {
  const { items } = await queuety.list({ limit: 1000 });
  const jobs = await Promise.all(
    items
      .toReversed()
      .map(async ({ id }) => ({ ...(await queuety.find(id)), steps: await queuety.steps(id) })),
  );
  const records = { jobs, schedules: await queuety.schedules(), limits: await queuety.limits() };
  const asJson = (_key, value) =>
    typeof value === 'bigint' ? `${value}n` : value instanceof Set ? { set: [...value] } : value;
  return JSON.parse(JSON.stringify(records, asJson));
}
