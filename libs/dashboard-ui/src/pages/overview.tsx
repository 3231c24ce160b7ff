import { Action } from '../components/action.js';
import { Chart } from '../components/chart.js';
import { QueueFilter, Tabs } from '../components/controls.js';
import { Card, Empty, Loaded, Notice, Page } from '../components/layout.js';
import { Badge, CountLink, type Tone } from '../components/marks.js';
import { ListCard } from '../components/paged-table.js';
import type { Column } from '../components/table.js';
import { type View, write } from '../data/api.js';
import { capitalized, count, duration, NONE, plural, sumOf } from '../data/format.js';
import { linkTo, type PageProps, type RouteParams } from '../data/route.js';
import { useView } from '../data/use-view.js';
import { liveOf, serves } from '../data/workers.js';

type Queue = View<'overview'>['queues'][number];
type Activity = View<'activity'>;

const WINDOWS = [
  { value: '5m', label: '5m' },
  { label: '1h' },
  { value: '6h', label: '6h' },
  { value: '24h', label: '24h' },
];
const MOST_WARNINGS = 5;

function PauseOrResume({ queue, paused }: Queue) {
  const report = paused ? `“${queue}” is resumed.` : `“${queue}” is paused. Running jobs finish.`;
  return (
    <Action
      action="pause"
      label={paused ? 'Resume' : 'Pause'}
      subject={queue}
      run={() => write(paused ? 'resume' : 'pause', { queue }).then(() => report)}
    />
  );
}

const QUEUE_COLUMNS: Column<Queue>[] = [
  {
    title: 'Queue',
    sortBy: 'queue',
    kind: 'wide',
    cell: ({ queue, paused }) => (
      <>
        <a class="name" href={linkTo('jobs', { queue })}>
          {queue}
        </a>{' '}
        {paused && <Badge tone="pending">Paused</Badge>}
      </>
    ),
  },
  ...(['pending', 'processing', 'completed', 'buried'] as const).map((status): Column<Queue> => ({
    title: capitalized(status),
    sortBy: status,
    kind: 'number',
    cell: (row) => (
      <CountLink value={row[status]} tone={status} href={linkTo('jobs', { queue: row.queue, status })} />
    ),
  })),
  { title: 'Ready', sortBy: 'ready', kind: 'number', cell: (row) => count(row.ready) },
  { title: 'Oldest wait', sortBy: 'oldestWaitMs', kind: 'number', cell: (row) => duration(row.oldestWaitMs) },
  { title: 'Actions', kind: 'actions', cell: (row) => <PauseOrResume {...row} /> },
];

const handlerColumns = (params: RouteParams): Column<Activity['handlers'][number]>[] => [
  {
    title: 'Handler',
    sortBy: 'handler',
    kind: 'wide',
    cell: ({ handler }) => (
      <a class="name" href={linkTo('jobs', { handler })}>
        {handler}
      </a>
    ),
  },
  {
    title: 'Completed',
    kind: 'number',
    sortBy: 'completed',
    cell: ({ completed, handler }) => (
      <CountLink value={completed} href={linkTo('jobs', { handler, status: 'completed' })} />
    ),
  },
  {
    title: 'Failed attempts',
    kind: 'number',
    sortBy: 'failed',
    cell: ({ failed, handler }) => (
      <CountLink value={failed} href={linkTo('jobs', { handler, attempts: 'failed' })} />
    ),
  },
  {
    title: 'Mean run',
    kind: 'number',
    sortBy: 'meanRunMs',
    cell: ({ handler, meanRunMs }) => (
      <a
        href={linkTo('overview', { ...params, handler })}
        title="Chart this handler over time"
        onClick={() => scrollTo(0, 0)}
      >
        {duration(meanRunMs)}
      </a>
    ),
  },
  { title: 'Mean wait', kind: 'number', sortBy: 'meanWaitMs', cell: (row) => duration(row.meanWaitMs) },
];

function Figure(props: { tone: Tone; label: string; value?: number; note?: string; href: string }) {
  return (
    <a class={`card figure ${props.tone}`} href={props.href}>
      <span>{props.label}</span>
      <strong>{props.value === undefined ? NONE : count(props.value)}</strong>
      <small>{props.note ?? NONE}</small>
    </a>
  );
}

function Figures(props: Pick<PageProps, 'params' | 'workers'> & { queues?: Queue[]; activity?: Activity }) {
  const { queue, window = '1h' } = props.params;
  const { queues, activity } = props;
  const total = (status: 'pending' | 'processing' | 'buried') =>
    queues && sumOf(queues, (row) => row[status]);
  const waits = queues?.flatMap(({ oldestWaitMs }) => oldestWaitMs ?? []);
  const workers = liveOf(props.workers.data)?.filter((worker) => !queue || serves(worker, queue));
  return (
    <div class="figures">
      <Figure
        tone="pending"
        label="Pending"
        value={total('pending')}
        note={waits && (waits.length > 0 ? `Oldest wait ${duration(Math.max(...waits))}` : 'None is due')}
        href={linkTo('jobs', { status: 'pending', queue })}
      />
      <Figure
        tone="processing"
        label="Processing"
        value={total('processing')}
        note={workers && plural(workers.length, 'live worker')}
        href={linkTo('jobs', { status: 'processing', queue })}
      />
      <Figure
        tone="completed"
        label={`Completed in ${window}`}
        value={activity?.total.completed}
        note={activity && `Mean run ${duration(activity.total.meanRunMs)}`}
        href={linkTo('jobs', { status: 'completed', queue })}
      />
      <Figure
        tone="buried"
        label="Buried"
        value={total('buried')}
        note={activity && `${plural(activity.total.failed, 'failed attempt')} in ${window}`}
        href={linkTo('buried', { queue })}
      />
    </div>
  );
}

function Charts({ stepMs, steps }: Activity) {
  const axis = { stepMs, times: steps.map(({ at }) => at) };
  return (
    <div class="pair">
      <Chart {...axis} title="Throughput" tone="completed" values={steps.map((step) => step.completed)} />
      <Chart {...axis} title="Failed attempts" tone="buried" values={steps.map((step) => step.failed)} />
      <Chart
        {...axis}
        isTime
        title="Mean run time"
        tone="processing"
        values={steps.map((step) => step.meanRunMs)}
      />
      <Chart
        {...axis}
        isTime
        title="Mean wait"
        tone="pending"
        values={steps.map((step) => step.meanWaitMs)}
      />
    </div>
  );
}

function Queues({ queues }: { queues: Queue[] }) {
  if (queues.length > 0)
    return (
      <ListCard
        title="Queues"
        columns={QUEUE_COLUMNS}
        rows={queues}
        keyOf={({ queue }) => queue}
        textOf={({ queue }) => queue}
      />
    );
  return (
    <Card title="Queues">
      <Empty icon="jobs" title="No jobs yet">
        A queue appears with its first job: <code>await queuety.dispatch('send_email', payload)</code>
      </Empty>
    </Card>
  );
}

export function OverviewPage({ params, overview, workers }: PageProps) {
  const { queue, window, handler } = params;
  const activity = useView('activity', { queue, window, handler });
  const queues = overview.data?.queues.filter((row) => !queue || row.queue === queue);
  const warnings = overview.data?.warnings ?? [];
  return (
    <Page
      title="Overview"
      note={
        handler && (
          <>
            The charts show only the handler “{handler}” ·{' '}
            <a href={linkTo('overview', { queue, window })}>Show all</a>
          </>
        )
      }
      tools={
        <>
          <QueueFilter params={params} overview={overview} />
          <Tabs page="overview" params={params} name="window" choices={WINDOWS} />
        </>
      }
    >
      <Loaded reading={overview}>
        {() => (
          <>
            {warnings.slice(0, MOST_WARNINGS).map(({ text, jobs, schedule }) => (
              <Notice key={text} tone="warning">
                {text}{' '}
                <a href={jobs ? linkTo('jobs', jobs) : linkTo('schedules', { search: schedule })}>
                  {jobs ? 'Show the jobs' : 'Show it'}
                </a>
              </Notice>
            ))}
            {warnings.length > MOST_WARNINGS && (
              <Notice tone="warning">
                There are more warnings. <code>queuety status</code> lists them.
              </Notice>
            )}
            {!handler && (
              <Figures params={params} workers={workers} queues={queues} activity={activity.data} />
            )}
            <Loaded reading={{ data: activity.data, error: overview.error ? undefined : activity.error }}>
              {(data) => <Charts {...data} />}
            </Loaded>
            {!handler && <Queues queues={queues!} />}
            {activity.data && activity.data.handlers.length > 0 && (
              <ListCard
                title="Handlers"
                note={`Last ${window ?? '1h'}`}
                columns={handlerColumns(params)}
                rows={activity.data.handlers}
                keyOf={({ handler }) => handler}
                textOf={({ handler }) => handler}
              />
            )}
          </>
        )}
      </Loaded>
    </Page>
  );
}
