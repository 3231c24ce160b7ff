import { Card, Empty, Loaded, Page } from '../components/layout.js';
import { Badge, Meter, Time } from '../components/marks.js';
import { type Column, Table } from '../components/table.js';
import type { View } from '../data/api.js';
import { plural } from '../data/format.js';
import { linkTo, type PageProps } from '../data/route.js';

const COLUMNS: Column<View<'workers'>[number]>[] = [
  {
    title: 'Worker',
    kind: 'wide',
    cell: ({ host, pid, handlers, isSilent }) => (
      <>
        <span class="name">
          {host} <span class="muted">process {pid}</span>
        </span>{' '}
        {isSilent && <Badge tone="buried">Silent</Badge>}
        <small class="line" title={handlers.join(', ')}>
          {plural(handlers.length, 'handler')}: {handlers.join(', ')}
        </small>
      </>
    ),
  },
  {
    title: 'Queues',
    cell: ({ queues }) => <span class="line short">{queues?.join(', ') ?? 'Every queue'}</span>,
  },
  {
    title: 'Running',
    cell: (worker) => (
      <Meter
        parts={{ processing: worker.running }}
        max={worker.concurrency}
        href={linkTo('jobs', { status: 'processing', workerId: worker.id })}
      />
    ),
  },
  { title: 'Started', kind: 'number', cell: (worker) => <Time at={worker.startedAt} /> },
  { title: 'Last seen', kind: 'number', cell: (worker) => <Time at={worker.heartbeatAt} /> },
];

export function WorkersPage({ workers }: PageProps) {
  return (
    <Page
      title="Workers"
      note="A silent one has missed two heartbeats: it is dead, cut off, or its event loop is blocked."
    >
      <Loaded reading={workers}>
        {(rows) => (
          <Card>
            {rows.length > 0 ? (
              <Table columns={COLUMNS} rows={rows} keyOf={(worker) => worker.id} />
            ) : (
              <Empty icon="workers" title="No worker is running">
                Jobs wait until one starts. Call <code>runWorker(AppModule)</code>, or pass{' '}
                <code>worker: true</code> to <code>QueuetyModule.forRoot</code>.
              </Empty>
            )}
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
