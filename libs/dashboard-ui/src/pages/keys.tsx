import { TextFilter } from '../components/controls.js';
import { JobStatus } from '../components/job-status.js';
import { Card, Empty, Loaded, Page } from '../components/layout.js';
import { CountLink, Time } from '../components/marks.js';
import { pagedByRoute, PagedTable } from '../components/paged-table.js';
import type { Column } from '../components/table.js';
import type { View } from '../data/api.js';
import { count as formatCount } from '../data/format.js';
import { linkTo, type PageProps } from '../data/route.js';
import { useView } from '../data/use-view.js';

const COLUMNS: Column<View<'keys'>['rows'][number]>[] = [
  {
    title: 'Key',
    kind: 'wide',
    sortBy: 'key',
    cell: ({ key, lists }) => (
      <>
        {key ? <span class="name">{key}</span> : <span class="muted">No key</span>}
        {lists.map(({ handler, queue, count, waitList }) => (
          <small key={waitList} class="line">
            {lists.length > 1 && (
              <>
                <CountLink value={count} href={linkTo('jobs', { waitList })} /> of{' '}
              </>
            )}
            {handler} on {queue}
          </small>
        ))}
      </>
    ),
  },
  {
    title: 'Kind',
    sortBy: 'kind',
    cell: ({ holderId }) =>
      holderId === null ? (
        'Takes turns'
      ) : (
        <>
          In order, behind <a href={linkTo('job', { id: holderId })}>job {holderId}</a>
        </>
      ),
  },
  {
    title: 'Its holder',
    cell: ({ holder }) =>
      holder && (
        <>
          <JobStatus job={holder} />
          <small>
            created <Time at={holder.createdAt} />
          </small>
        </>
      ),
  },
  {
    title: 'Jobs',
    kind: 'number',
    sortBy: 'count',
    cell: ({ count, waitList, lists }) =>
      lists.length > 1 ? formatCount(count) : <CountLink value={count} href={linkTo('jobs', { waitList })} />,
  },
];

export function KeysPage({ params }: PageProps) {
  const reading = useView('keys', params);
  return (
    <Page
      title="Keys"
      note="Fair keys that take turns, and order keys with jobs behind their first."
      tools={<TextFilter params={params} name="search" label="Find a key" />}
    >
      <Loaded reading={reading}>
        {(page) => (
          <Card
            title={page.isPartial ? 'Each key has at least this many jobs' : undefined}
            note="There are too many to count them all"
          >
            {page.total > 0 ? (
              <PagedTable
                columns={COLUMNS}
                page={page}
                keyOf={({ waitList }) => waitList}
                {...pagedByRoute(params)}
              />
            ) : (
              <Empty icon="keys" title={params.search ? 'No key matches' : 'No key has jobs waiting'}>
                A key shows here while jobs with <code>fairBy</code> or <code>orderedBy</code> wait.
              </Empty>
            )}
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
