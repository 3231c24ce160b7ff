import { useLayoutEffect, useState } from 'preact/hooks';
import { BulkAction } from '../components/bulk-actions.js';
import { Pager, QueueFilter } from '../components/controls.js';
import { Card, Empty, Loaded, Notice, Page } from '../components/layout.js';
import { CountLink, Time } from '../components/marks.js';
import { ListCard } from '../components/paged-table.js';
import type { Column } from '../components/table.js';
import type { View } from '../data/api.js';
import { count } from '../data/format.js';
import { keepInAddress, linkTo, type PageProps, type RouteParams } from '../data/route.js';
import { useView } from '../data/use-view.js';

type Group = View<'buried'>['groups'][number];

const columnsFor = ({ queue }: RouteParams): Column<Group>[] => [
  {
    title: 'Error',
    kind: 'wide',
    sortBy: 'errorGroup',
    cell: ({ errorGroup, newestId, handlers, handlerCount }) => (
      <>
        <a class="name" href={linkTo('job', { id: newestId })} title="Open the newest job with this error">
          {errorGroup}
        </a>
        <small class="line">
          {handlers.join(', ')}
          {handlerCount > handlers.length && ` and ${handlerCount - handlers.length} more`}
        </small>
      </>
    ),
  },
  {
    title: 'Jobs',
    sortBy: 'count',
    kind: 'number',
    cell: ({ count: jobs, errorGroup }) => (
      <CountLink value={jobs} tone="buried" href={linkTo('jobs', { errorGroup, queue })} />
    ),
  },
  { title: 'Last buried', sortBy: 'lastAt', kind: 'number', cell: (group) => <Time at={group.lastAt} /> },
  {
    title: 'Actions',
    kind: 'actions',
    cell: ({ errorGroup }) => (
      <BulkAction verb="Retry" scope="group" subject={errorGroup} filter={{ queue, errorGroup }} />
    ),
  },
];

/** The text is in the address, so that it is still there when the viewer comes back from a job. */
function Finder({ find = '' }: RouteParams) {
  const [text, setText] = useState(find);
  useLayoutEffect(() => setText((typed) => (typed.trim() === find ? typed : find)), [find]);
  function change(typed: string): void {
    setText(typed);
    keepInAddress({ find: typed.trim() });
  }
  return (
    <input
      type="search"
      aria-label="Find in errors"
      placeholder="Find"
      maxLength={191}
      value={text}
      onInput={(event) => change(event.currentTarget.value)}
    />
  );
}

export function BuriedPage({ params, overview }: PageProps) {
  const { queue, cursor, after, find } = params;
  const reading = useView('buried', { queue, cursor, after, find });
  const shown = find ? { find, findBefore: cursor, findAfter: after } : {};
  return (
    <Page
      title="Buried jobs"
      note="Grouped by their last error. They stay until you retry or delete them."
      tools={
        <>
          <Finder find={find} />
          <QueueFilter params={params} overview={overview} />
          {Boolean(reading.data?.groups.length) && (
            <BulkAction verb="Retry" subject="buried jobs" filter={{ queue, status: 'buried', ...shown }} />
          )}
        </>
      }
    >
      <Loaded reading={reading}>
        {({ groups, jobCount, nextCursor, newerThan }) => (
          <>
            {(nextCursor !== null || cursor) && (
              <Notice tone="info">
                These groups count {newerThan ? 'an older' : 'the newest'} {count(jobCount)} of the buried
                jobs. Retry group takes every job with that error, on any page.
              </Notice>
            )}
            {groups.length > 0 ? (
              <ListCard
                title="Errors"
                columns={columnsFor(params)}
                rows={groups}
                keyOf={({ errorGroup }) => errorGroup}
              />
            ) : (
              <Card>
                <Empty icon="buried" title={find ? 'No error matches' : 'Nothing is buried'}>
                  A job lands here when it has used up its attempts.
                </Empty>
              </Card>
            )}
            <Pager page="buried" params={params} nextCursor={nextCursor} newerThan={newerThan} />
          </>
        )}
      </Loaded>
    </Page>
  );
}
