import { AUDIT_KEPT_DAYS } from '../../../queuety/src/core/audit-entry.js';
import { Pager } from '../components/controls.js';
import { Card, Empty, Loaded, Page } from '../components/layout.js';
import { Badge, Time } from '../components/marks.js';
import { type Column, Table } from '../components/table.js';
import type { View } from '../data/api.js';
import { capitalized, plural } from '../data/format.js';
import { linkTo, type PageProps } from '../data/route.js';
import { useView } from '../data/use-view.js';

type Entry = View<'audit'>['items'][number];

const TONES = { started: 'processing', done: 'completed', failed: 'buried' } as const;
const SOURCES = { dashboard: 'Dashboard', cli: 'Command line' };

const inWords = (name: string): string => name.replace(/-|(?=[A-Z])/g, ' ').toLowerCase();

function What({ action, details: { id, newId, count, withheld, ...rest } }: Entry) {
  const facts = [
    count !== undefined && plural(count, 'job'),
    ...Object.entries(rest).map(([name, value]) => `${inWords(name)}: ${value}`),
    withheld && !rest.limit && `not recorded: ${withheld.map(inWords).join(', ')}`,
  ].filter(Boolean);
  return (
    <>
      <span class="name">{capitalized(inWords(action))}</span>{' '}
      {id !== undefined &&
        (action === 'cancel-batch' ? (
          <a href={linkTo('jobs', { batchId: id })}>{id}</a>
        ) : (
          <a href={linkTo('job', { id })}>job {id}</a>
        ))}
      {newId !== undefined && (
        <>
          {' '}
          as <a href={linkTo('job', { id: newId })}>job {newId}</a>
        </>
      )}
      {facts.length > 0 && <small>{facts.join(' · ')}</small>}
    </>
  );
}

const COLUMNS: Column<Entry>[] = [
  { title: 'What', kind: 'wide', cell: (entry) => <What {...entry} /> },
  {
    title: 'Who',
    cell: ({ who, source }) => (
      <>
        {who === null ? <span class="muted">No name</span> : <span class="who">{who}</span>}
        <small>{SOURCES[source]}</small>
      </>
    ),
  },
  { title: 'Outcome', cell: ({ outcome }) => <Badge tone={TONES[outcome]}>{capitalized(outcome)}</Badge> },
  { title: 'When', kind: 'number', cell: ({ at }) => <Time at={at} /> },
];

export function AuditPage({ params }: PageProps) {
  const reading = useView('audit', { cursor: params.cursor, after: params.after });
  return (
    <Page
      title="Audit"
      note={`Actions from the dashboard and the command line. They are kept for ${AUDIT_KEPT_DAYS} days.`}
    >
      <Loaded reading={reading}>
        {({ items, nextCursor, newerThan }) => (
          <>
            <Card>
              {items.length > 0 ? (
                <Table columns={COLUMNS} rows={items} keyOf={({ id }) => id} />
              ) : (
                <Empty icon="audit" title="No action is recorded">
                  A retry, a cancellation or any other change shows here, with who made it.
                </Empty>
              )}
            </Card>
            <Pager
              page="audit"
              params={params}
              nextCursor={nextCursor === null ? null : Number(nextCursor)}
              newerThan={newerThan}
            />
          </>
        )}
      </Loaded>
    </Page>
  );
}
