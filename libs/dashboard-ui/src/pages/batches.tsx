import { Action } from '../components/action.js';
import { TextFilter } from '../components/controls.js';
import { Card, Empty, Loaded, Page } from '../components/layout.js';
import { Badge, BatchMeter, Time } from '../components/marks.js';
import { pagedByRoute, PagedTable } from '../components/paged-table.js';
import type { Column } from '../components/table.js';
import { type View, write } from '../data/api.js';
import { count, plural } from '../data/format.js';
import { linkTo, type PageProps } from '../data/route.js';
import { useView } from '../data/use-view.js';
import type { Feedback } from '../shell/feedback.js';

type Batch = View<'batches'>['rows'][number];

function BatchStatus({ pending, completed, buried, cancelled, isStopped, allowsFailures }: Batch) {
  if (pending > 0) return <Badge tone="processing">In progress</Badge>;
  if (isStopped && cancelled > 0)
    return buried > 0 && !allowsFailures ? (
      <Badge tone="failed">Stopped by a failure</Badge>
    ) : (
      <Badge tone="cancelled" />
    );
  if (buried > 0) return <Badge tone="failed">Ended with failures</Badge>;
  if (cancelled > 0)
    return <Badge tone="cancelled">{completed > 0 ? 'Partly cancelled' : 'Cancelled'}</Badge>;
  return <Badge tone="completed" />;
}

function CancelBatch({ id, pending }: Batch) {
  async function run({ ask }: Feedback): Promise<string | undefined> {
    const detail = `It has ${plural(pending, 'unfinished job')}. Its pending jobs are cancelled. Running ones finish, but are not retried. You cannot take this back.`;
    if (!(await ask({ title: `Cancel batch ${id}?`, detail, verb: 'Cancel the batch' }))) return undefined;
    await write('cancel-batch', { id });
    return `Batch ${id} is cancelled.`;
  }
  return pending > 0 ? (
    <Action action="cancel-batch" label="Cancel" subject={`batch ${id}`} run={run} />
  ) : null;
}

const COLUMNS: Column<Batch>[] = [
  {
    title: 'Batch',
    kind: 'wide',
    sortBy: 'id',
    cell: ({ id, handlers }) => (
      <a class="name" href={linkTo('jobs', { jobGroup: id })}>
        {handlers.join(', ')} <span class="muted">#{id}</span>
      </a>
    ),
  },
  { title: 'Status', sortBy: 'buried', cell: (batch) => <BatchStatus {...batch} /> },
  { title: 'Jobs', kind: 'number', sortBy: 'total', cell: ({ total }) => count(total) },
  { title: 'Progress', sortBy: 'completed', cell: (batch) => <BatchMeter batch={batch} /> },
  { title: 'Created', kind: 'number', cell: (batch) => <Time at={batch.createdAt} /> },
  { title: 'Actions', kind: 'actions', cell: (batch) => <CancelBatch {...batch} /> },
];

export function BatchesPage({ params }: PageProps) {
  const reading = useView('batches', params);
  return (
    <Page
      title="Batches"
      note="Tracked batches, newest first."
      tools={<TextFilter params={params} name="search" label="Handler or id" />}
    >
      <Loaded reading={reading}>
        {(page) => (
          <Card>
            {page.total > 0 ? (
              <PagedTable columns={COLUMNS} page={page} keyOf={({ id }) => id} {...pagedByRoute(params)} />
            ) : (
              <Empty icon="batches" title={params.search ? 'No batch matches' : 'No batches'}>
                Track many jobs as one with <code>queuety.createBatch(jobs).dispatch()</code>.
              </Empty>
            )}
          </Card>
        )}
      </Loaded>
    </Page>
  );
}
